"""What the words in a file, folder or column name mean."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import TypeVar

import polars as pl

from datakit.tables.reading import is_table

Key = TypeVar("Key")
Value = TypeVar("Value")

_SPLITS = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev", "development"), "val"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation", "holdout"), "test"),
}
# Words that describe a folder's kind of content, and so never name a class.
CONTAINER_WORDS = frozenset(
    {
        *("image", "images", "img", "imgs", "jpeg", "jpegimages", "jpg", "png", "photos", "pics"),
        *("pictures", "frames", "videos", "data", "dataset", "set", "files", "raw", "all", "part"),
        *("unlabeled", "unlabelled", "pred", "prediction", "predictions", "examples", "samples"),
        *("extra", "meta", "obj", "input", "batch", "split", "unknown"),
    }
)
# Words that mark a file which belongs to an image.
COMPANION_WORDS = frozenset(
    {
        *("mask", "masks", "depth", "depths", "disparity", "seg", "segs", "segmentation"),
        *("segmentations", "gt", "groundtruth", "truth", "label", "labels", "annotation"),
        *("annotations", "annot", "trimap", "trimaps", "matte"),
    }
)
# What the name of a list of files may say besides its split.
LIST_WORDS = CONTAINER_WORDS | {
    *("list", "label", "labels", "annotations", "id", "ids", "names", "idx", "indices", "cases")
}
TEXT_SUFFIXES = (".txt", ".lst", ".list", ".flist")
BYTES_TRIED = 2048
ILLUSTRATIONS = r"(?i)^(docs?|assets|figures|figs|plots|screenshots|examples|previews?)/"

_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*|\d+")
_JOINED_SPLIT = re.compile(rf"({'|'.join(_SPLITS)})(set|data|images?|imgs?|list|labels?)")
# nnU-Net and the Medical Segmentation Decathlon.
_SHORT_SPLIT = re.compile(r"(?<=images|labels)T([rs])\b")
_MEDIA_LINE = re.compile(rb"(?im)^[^\n]*\.(jpe?g|png|bmp|tiff?|webp|mp4|avi|mov|nii|dcm)\b")
_DIVISION = re.compile(r"(data)?(splits?|partitions?|k?folds?)|setid|datalist")
_FOLD = re.compile(r"fold[ _-]?(\d+)", re.IGNORECASE)
# `test-0001` and `test_part2` are pieces of one split, and `test2015` is another than `test2014`.
_SHARD = re.compile(r"(?<!\d)(0\d{3,}(-of-\d+)?|(part|shard|chunk)[ _-]?\d+)$", re.IGNORECASE)


@lru_cache(maxsize=65_536)
def words(name: str) -> tuple[str, ...]:
    """Split a name into its words, in lower case.

    >>> words("TrainImages_2017"), words("testset")
    (('train', 'images', '2017'), ('test', 'set'))
    """
    found: list[str] = []
    name = _SHORT_SPLIT.sub(lambda short: "Train" if short[1] == "r" else "Test", name)
    # MNIST and its successors call their test set t10k.
    name = unicodedata.normalize("NFKC", name).replace("t10k", "test")
    for word in map(str.lower, _WORD.findall(name)):
        joined = _JOINED_SPLIT.fullmatch(word)
        found.extend(joined.groups() if joined else [word])
    return tuple(found)


def split_of(name: str) -> str | None:
    """Return the split that a whole word of `name` stands for.

    >>> [split_of(name) for name in ("x_train", "Valid", "latest", "train_test", "Fold_2")]
    ['train', 'val', None, None, 'fold2']
    """
    if fold := _FOLD.fullmatch(name):
        return f"fold{fold[1]}"
    spelled = set(words(name))
    if "partition" in spelled:
        # CelebA's `list_eval_partition` holds every split.
        spelled.discard("eval")
    named = {_SPLITS[word] for word in spelled if word in _SPLITS}
    if named == {"train", "val"}:
        return "train"
    return named.pop() if len(named) == 1 else None


def split_folders(paths: pl.Series) -> pl.DataFrame:
    """Part each path into the `folder` names that stand for splits, and the `rest`.

    >>> split_folders(pl.Series(["data/seg_train/cat/test.png"])).row(0)
    ('seg_train', 'data/cat/test.png')
    """
    parts = paths.str.split("/")
    folders = parts.list.reverse().list.slice(1).explode().drop_nulls().unique()
    is_split = pl.element().is_in([name for name in folders if split_of(name)])
    chosen = {"folder": is_split, "rest": ~is_split}
    return pl.DataFrame({key: parts.list.filter(how).list.join("/") for key, how in chosen.items()})


def divides(path: str) -> bool:
    """Tell whether a file is named as a whole division into splits.

    >>> [divides(name) for name in ("list_eval_partition.txt", "train_test.csv", "train.txt")]
    [True, True, False]
    """
    spelled = words(stem_of(path))
    splits = {_SPLITS.get(word) for word in spelled}
    return any(map(_DIVISION.fullmatch, spelled)) or {"train", "test"} <= splits


def without_split(name: str) -> tuple[str, ...]:
    """Return a name's words without the split's, which `x_train` and `x_test` share."""
    return tuple(word for word in words(name) if word not in _SPLITS)


def class_in(name: str) -> str:
    """Return a folder's name without the words for its part and its kind of content.

    >>> class_in("FistTest"), class_in("train_red_fox_images")
    ('Fist', 'red_fox')
    """

    def kept(word: re.Match[str]) -> str:
        return word[0] if set(without_split(word[0])) - CONTAINER_WORDS else ""

    return _WORD.sub(kept, name).strip(" _-.")


def split_in_path(path: str) -> str | None:
    """Return the split named by a file, or else by the nearest folder above it."""
    parts = without_suffix(path).split("/")
    return next(filter(None, map(split_of, reversed(parts))), None)


def split_names(names: Iterable[str]) -> dict[str, str]:
    """Return the usual name of each split, unless two different splits would then share it.

    >>> split_names(["test-0000", "test-0001"])
    {'test-0000': 'test', 'test-0001': 'test'}
    >>> split_names(["Training", "dev", "test_a", "test_b"])
    {'Training': 'train', 'dev': 'val', 'test_a': 'test_a', 'test_b': 'test_b'}
    """
    usual = {name: split_of(name) or name for name in names}
    spellings = {(split, _distinctive(name)) for name, split in usual.items()}
    claims = Counter(split for split, _ in spellings)
    # Several training folders are one training set: nothing is scored on their difference.
    return {
        name: split if claims[split] == 1 or split == "train" else "_".join(words(name))
        for name, split in usual.items()
    }


def _distinctive(name: str) -> tuple[str, ...]:
    return tuple(word for word in words(_SHARD.sub("", name)) if word not in CONTAINER_WORDS)


def is_container(folder: str) -> bool:
    """Tell whether a folder is named for its kind of content, and so is no class.

    >>> is_container("JPEGImages"), is_container("HAM_images_part_1"), is_container("raw_fish")
    (True, True, False)
    """
    spelled = [word for word in words(folder) if not word.isdigit()]
    return "images" in spelled or (bool(spelled) and CONTAINER_WORDS.issuperset(spelled))


def starts_with_media(text: bytes) -> bool:
    """Tell whether most of a file's first lines name an image or a video."""
    start = text[:BYTES_TRIED]
    return 2 * len(_MEDIA_LINE.findall(start)) > start.count(b"\n")


def is_data_file(path: str) -> bool:
    return is_table(path) or path.lower().endswith((".npz", ".npy"))


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def name_of(path: str) -> str:
    return path.rpartition("/")[2]


def stem_of(path: str) -> str:
    return name_of(without_suffix(path))


def suffix_of(path: str) -> str:
    """Return the extension in lower case, looking through `.gz`."""
    _, dot, extension = name_of(path).lower().removesuffix(".gz").rpartition(".")
    return dot + extension if dot else ""


def without_suffix(path: str) -> str:
    path = path.removesuffix(".gz")
    return path[: len(path) - len(suffix_of(path))]


def grouped(pairs: Iterable[tuple[Key, Value]]) -> dict[Key, list[Value]]:
    """Gather the values of each key, such as the files of each folder."""
    groups: dict[Key, list[Value]] = {}
    for key, value in pairs:
        groups.setdefault(key, []).append(value)
    return groups
