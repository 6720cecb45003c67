"""Say what each column means, for the datasheet and for Croissant."""

from collections.abc import Sequence

from datakit.manifest import Manifest
from datakit.manifest.schema import has_masks
from datakit.publish.datasheet.answers import Answers
from datakit.publish.datasheet.composition import SCENE_CAVEAT
from datakit.publish.datasheet.evidence import Evidence
from datakit.publish.datasheet.page import Page

_MAX_COLUMNS = 200
_MEANINGS = {
    "image": "The picture, as an encoded file",
    "video": "The clip, as an encoded file",
    "sample_id": "Names the sample, and is the same in every split",
    "media_root": "raw for an original file, derived for one that datakit made",
    "path": "The file's path inside the dataset",
    "row": "The row, from 0, in a table of pictures",
    "sha256": "SHA-256 of the file's bytes",
    "pixel_sha256": "SHA-256 of the decoded pixels, which exact copies share in any file format",
    "preview_sha256": "SHA-256 of an 8-bit view of a deep or multi-page image",
    "phash": "A perceptual hash. Similar pictures differ in few of its bits",
    "dct_hash": "A second perceptual hash, from the picture's cosine transform",
    "width": "Width in pixels, as displayed",
    "height": "Height in pixels, as displayed",
    "blank": "Whether the picture is of one flat colour",
    "label": "The class. The label map above lists each with its index",
    "label_index": "The class's index in the label map",
    "labels": "The sample's classes, or the letters of its word",
    "word": "The word that is spelled",
    "split": "The part that the sample is in",
    "excluded_reason": "Why the sample is in no part",
    "source_id": "The original photo or clip. Its edited copies share this id",
    "source_basis": "How source_id is known: recorded, traced to an original, or similar in pixels",
    "signer_id": "The person shown",
    "signer_basis": "How signer_id is known: recorded, or traced to an original",
    "recording_id": "The sitting, burst or long video that it is from",
    "parent_id": "The sample that it was made from",
    "transform": "How it was made from that sample",
    "lineage_id": "Its family of copies and near-identical frames, inferred from pixels",
    "objects": "The annotated objects, each with its class and place",
    "companions": "Files that go with the sample, such as masks or depth maps",
    "mask_path": "The path of its segmentation mask",
    "mask_sha256": "SHA-256 of that mask's file",
    "mask_classes": "The classes that occur in that mask",
    "scan_format": "The file format of the scan",
    "slice_count": "The number of slices in the scan",
    "frames": "The number of frames",
    "fps": "Frames a second, on average",
    "duration": "Length in seconds",
    "variable_rate": "Whether the time between frames varies",
    "rotation": "Degrees clockwise by which the file asks to be turned",
    "brightness": "Mean grey level, from 0 to 255",
    "sign_start": "The frame at which the sign starts",
    "sign_end": "The frame at which the sign ends",
    "span_start": "The frame of a longer file at which the sample starts",
    "span_end": "The frame of a longer file at which the sample ends",
    "file_sha256": "SHA-256 of the longer file that the sample is a part of",
}


def meanings(manifest: Manifest, answers: Answers) -> dict[str, str]:
    """What each known column holds. The makers' own words come first."""
    scenes = {"scene_id": f"Its scene, {SCENE_CAVEAT}"} if manifest.has_inferred_scenes else {}
    masks = {"mask": "Its segmentation mask"} if has_masks(manifest.samples) else {}
    return _MEANINGS | scenes | masks | answers.columns


def describe_fields(page: Page, evidence: Evidence, published: Sequence[str] = ()) -> None:
    """List the `published` columns, or else those of the manifest that have values."""
    samples, known = evidence.samples, meanings(evidence.manifest, evidence.answers)
    filled = {column.name: column.count() for column in samples}
    filled |= {"image": samples.height, "video": samples.height, "word": filled["label"]}
    filled |= {"mask": filled["mask_sha256"]} if has_masks(samples) else {}
    names = published or [name for name in samples.columns if filled[name]]
    rows = [
        [name, known.get(name, "Not described by the makers"), f"{filled.get(name, 0):,}"]
        for name in names[:_MAX_COLUMNS]
    ]
    page.heading(3, "Fields")
    page.table(["Field", "Meaning", "Samples that have it"], rows)
    if len(names) > len(rows):
        page.say(f"{len(names) - len(rows):,} more are not listed.")
