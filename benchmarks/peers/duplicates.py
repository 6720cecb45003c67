"""Find duplicates in a folder with a peer's defaults: duplicates.py TOOL FOLDER OUT.json.

The output lists sets of file names.
"""

import json
import os
import sys
from pathlib import Path


def cleanvision(folder: Path) -> list[list[str]]:
    from cleanvision import Imagelab

    kinds = ("exact_duplicates", "near_duplicates")
    lab = Imagelab(data_path=str(folder), verbose=False)
    lab.find_issues({kind: {} for kind in kinds}, verbose=False)
    return [[Path(path).name for path in each] for kind in kinds for each in lab.info[kind]["sets"]]


def imagededup(folder: Path) -> list[list[str]]:
    from torchvision import models

    # Importing it downloads a network's weights, which its hashes do not use.
    build = models.mobilenet_v3_small
    models.mobilenet_v3_small = lambda weights: build()
    from imagededup.methods import PHash

    found = PHash(verbose=False).find_duplicates(image_dir=folder)
    return [[name, *others] for name, others in found.items() if others]


def dinov2(folder: Path) -> list[list[str]]:
    """Each image with its nearest neighbour."""
    import torch
    from PIL import Image
    from transformers import AutoImageProcessor, AutoModel

    paths = sorted(folder.iterdir())
    prepare = AutoImageProcessor.from_pretrained("facebook/dinov2-small")
    model = AutoModel.from_pretrained("facebook/dinov2-small").eval()
    batches = []
    with torch.inference_mode():
        for start in range(0, len(paths), 16):
            images = [Image.open(path).convert("RGB") for path in paths[start : start + 16]]
            batches.append(model(**prepare(images=images, return_tensors="pt")).pooler_output)
    embeddings = torch.nn.functional.normalize(torch.cat(batches))
    nearest = (embeddings @ embeddings.T).fill_diagonal_(-1).argmax(dim=1)
    return [[path.name, paths[other].name] for path, other in zip(paths, nearest, strict=True)]


if __name__ == "__main__":
    os.environ["TQDM_DISABLE"] = "1"
    tool = {each.__name__: each for each in (cleanvision, imagededup, dinov2)}[sys.argv[1]]
    Path(sys.argv[3]).write_text(json.dumps(tool(Path(sys.argv[2]))))
