"""Hugging Face datasets: a card's configs and splits, as `datasets` resolves them, and the Hub."""

import glob
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from datakit.errors import InputError
from datakit.ingest.inventory import Inventory
from datakit.ingest.paths.names import folder_of, is_data_file, name_of, split_in_path
from datakit.ingest.splits import YAML_NULLS, DeclaredSplits
from datakit.media.kinds import is_visual
from datakit.media.pixel_tables import is_pixel_table
from datakit.media.stores import Store
from datakit.runtime.parsing import parse_yaml
from datakit.runtime.progress_bars import hub_progress
from datakit.runtime.text import listed

# `datasets` passes over these unless a pattern ends in the very name.
_IGNORED = ("config.json", "dataset_info.json", "dataset_infos.json", "dataset_dict.json")
_CARD = "README.md"
_FRONT_MATTER = re.compile(r"\A\s*---\s*\n(.*?)\n---", re.DOTALL)

# One slash too, because that is what `Path` leaves of two.
_HUB_ID = re.compile(
    r"(?:hf:/{0,2}(?:datasets/)?|https:/{1,2}(?:huggingface|hf)\.co/datasets/)"
    r"(?P<repository>[\w.-]+(?:/[\w.-]+)?)(?:(?:@|/tree/)(?P<revision>[\w./-]+?))?/?"
)


class SplitFiles(BaseModel):
    """One entry of `data_files` that names its split."""

    split: str
    path: str | list[str]


DataFiles = str | list[str] | list[SplitFiles] | dict[str, str | list[str]]


def patterns_by_split(entries: DataFiles) -> dict[str, list[str]]:
    """Each split's patterns. Those without a split are train's.

    >>> patterns_by_split("*.csv"), patterns_by_split({"test": ["a/*", "b/*"]})
    ({'train': ['*.csv']}, {'test': ['a/*', 'b/*']})
    """
    if isinstance(entries, dict):
        entries = [SplitFiles(split=split, path=path) for split, path in entries.items()]
    patterns: dict[str, list[str]] = {}
    for entry in [entries] if isinstance(entries, str) else entries:
        split, paths = ("train", entry) if isinstance(entry, str) else (entry.split, entry.path)
        patterns.setdefault(split, []).extend([paths] if isinstance(paths, str) else paths)
    return patterns


def fitting(pattern: str, paths: Iterable[str], *, file: str) -> list[str]:
    """Return the paths that fit a pattern, in which `*` stops at a slash and `**` does not."""
    from fsspec.utils import glob_translate

    try:
        fits = re.compile(glob_translate(pattern)).match
    except ValueError as error:
        cause = f"The pattern {pattern!r} has `**` inside a name."
        raise InputError(cause, remedy="Write `*`, or `**/*` for any depth.", file=file) from error

    def special_folders(path: str) -> int:
        return f"/{folder_of(path)}".count("/__")

    return [
        path
        for path in filter(fits, paths)
        if special_folders(path) == special_folders(pattern)
        and (name_of(path) not in _IGNORED or name_of(path) == name_of(pattern))
    ]


class _Config(BaseModel):
    config_name: str = "default"
    default: bool = False
    data_dir: str = ""
    data_files: DataFiles = ""
    metadata_filenames: list[str] = ["metadata.csv", "metadata.jsonl", "metadata.parquet"]

    def patterns(self) -> Iterator[tuple[str, str | None]]:
        """Yield each pattern with its split, which is None where there are no `data_files`."""
        folder = "" if self.data_dir in YAML_NULLS else glob.escape(self.data_dir.strip("/"))
        entries = self.data_files
        if entries in YAML_NULLS:
            yield posixpath.normpath(posixpath.join(folder, "**")), None
            return
        for split, paths in patterns_by_split(entries).items():
            for path in paths:
                yield posixpath.normpath(posixpath.join(folder, path)), split


class _Card(BaseModel):
    configs: list[_Config] = []


@dataclass(frozen=True)
class Config:
    """One config of a card: its patterns with their splits, and the other configs' names."""

    name: str
    patterns: Sequence[tuple[str, str | None]]
    metadata: Sequence[str]
    others: tuple[str, ...]


def follow_card(inventory: Inventory) -> None:
    """Take the splits from the dataset's card, and leave out the files of its other configs."""
    store = inventory.store
    cards = [name for name in store.beside if name_of(name) == _CARD]
    cards += [store.full_name(_CARD)] if _CARD in store else []
    if not cards or inventory.given_tables:
        return
    card = min(cards, key=len)
    data = store.read_beside(card) if card in store.beside else store.read(_CARD)
    where = str(store.path / card)
    config = choose_config(data, inventory.settings.config, file=where)
    if config is None:
        return
    if card not in store.beside:
        inventory.take_table(_CARD)
    files = inventory.waiting(lambda name: is_data_file(name) or is_visual(name))
    paths = _repository_paths(store, files, root=card.removesuffix(_CARD))
    matches = {
        pattern: [name for path in fitting(pattern, paths, file=where) for name in paths[path]]
        for pattern, _ in config.patterns
    }
    inside = {name for names in matches.values() for name in names}
    if not inside:
        inventory.notes.append(f"No file fits the data_files in {_CARD}: {listed(matches)}.")
        return
    filled = {split for pattern, split in config.patterns if matches[pattern]}
    missing = (
        pattern
        for pattern, split in config.patterns
        if not matches[pattern] and (split not in filled or not glob.has_magic(pattern))
    )
    absent = (pattern for pattern in missing if pattern not in store)
    inventory.skip(absent, f"missing, although {_CARD} names it", damaged=True)
    _declare(inventory, config, matches)
    if config.others:
        _skip_other_configs(inventory, config, inside, files)


def _repository_paths(store: Store, files: Sequence[str], *, root: str) -> dict[str, list[str]]:
    """The files under each path of the repository, where an archive stands for its content."""
    archives = {folder: archive for archive, folder in store.archives.items()}
    paths: dict[str, list[str]] = {}
    for name in files:
        places = [folder := store.full_name(name)]
        while archives and (folder := folder_of(folder)):
            if archive := archives.get(folder):
                is_unpacked = archive.removeprefix(store.full_name("")) in store.skipped
                places = [*places, archive] if is_unpacked else [archive]
        for place in places:
            paths.setdefault(place.removeprefix(root), []).append(name)
    return paths


def _declare(inventory: Inventory, config: Config, matches: Mapping[str, list[str]]) -> None:
    pairs = [(n, split) for p, split in config.patterns if split for n in matches[p]]
    if 2 * sum(is_visual(name) for name, _ in pairs) > len(pairs):
        # In a folder of media, `datasets` reads no table but the metadata.
        pairs = [
            (name, split)
            for name, split in pairs
            if is_visual(name)
            or name_of(name) in config.metadata
            or is_pixel_table(inventory.store, name)
        ]
    inventory.declared = DeclaredSplits.of(pairs, is_complete=True)
    if len(names := inventory.declared.names) == 1 and not inventory.settings.splits:
        agreeing = (None, split_in_path(min(names)))
        unlike = (name for name, _ in pairs if split_in_path(folder_of(name)) not in agreeing)
        if example := next(unlike, None):
            inventory.notes.append(
                f"{_CARD} puts every file in {min(names)}, even {example}. --split overrules it."
            )


def _skip_other_configs(
    inventory: Inventory, config: Config, inside: set[str], files: Sequence[str]
) -> None:
    # A table of file names may name media that no pattern covers.
    names_media = not any(is_visual(n) or is_pixel_table(inventory.store, n) for n in inside)
    outside = (
        name
        for name in files
        if name not in inside
        and name_of(name) not in config.metadata
        and not (names_media and is_visual(name))
    )
    inventory.skip(outside, f"not in the config {config.name}", harmless=True)
    inventory.notes.append(
        f"The config {config.name} is read. `ingest --config` chooses {listed(config.others)}."
    )


def choose_config(card: bytes, wanted: str | None, *, file: str) -> Config | None:
    """Choose the config that `wanted` names, else `load_dataset`'s default, else the first."""
    front = (
        _FRONT_MATTER.match(card.decode("utf-8-sig", "replace")) if b"configs:" in card else None
    )
    try:
        configs = (
            _Card.model_validate(parse_yaml(front[1], file=file, as_text=True) or {}).configs
            if front
            else []
        )
    except ValidationError as error:
        raise InputError(
            "The `configs` in its front matter cannot be read.",
            remedy="Give each config a config_name and data_files.",
            file=file,
        ) from error
    names = [config.config_name for config in configs]
    if wanted is not None and wanted not in names:
        raise InputError(
            f"There is no config {wanted!r}.",
            remedy=f"Choose from {listed(names, most=20)}." if names else "Leave out --config.",
            file=file,
        )
    if not configs:
        return None
    chosen = max(
        configs, key=lambda c: (c.config_name == wanted, c.default, c.config_name == "default")
    )
    others = tuple(name for name in names if name != chosen.config_name)
    return Config(chosen.config_name, list(chosen.patterns()), chosen.metadata_filenames, others)


@dataclass(frozen=True)
class HubId:
    """A dataset's repository on the Hub, and a revision of it.

    >>> HubId.parse("hf://datasets/owner/name@v1.0"), HubId.parse("owner/name")
    (HubId(repository='owner/name', revision='v1.0'), None)
    """

    repository: str
    revision: str | None

    @classmethod
    def parse(cls, text: str) -> "HubId | None":
        found = _HUB_ID.fullmatch(text)
        return None if found is None else cls(found["repository"], found["revision"])

    def download(self, config: str | None) -> Path:
        """Download the card and one config's files into the Hub client's cache."""
        from huggingface_hub import cached_assets_path

        snapshot = self._fetch(self.revision, ["README.md"])
        card = snapshot / "README.md"
        text = card.read_bytes() if card.exists() else b""
        chosen = choose_config(text, config, file=self.repository)
        # A folder of its own, so that the manifest does not depend on what else was fetched.
        commit = snapshot.name
        folder = cached_assets_path(
            "datakit", self.repository, f"{commit}-{chosen and chosen.name}"
        )
        # A folder of images needs its metadata, which a card's patterns may not cover.
        # The client's `*` also crosses slashes, so these fetch no less than the card means.
        globs = [pattern.replace("**/", "*") for pattern, _ in chosen.patterns] if chosen else []
        patterns = ["README.md", "*metadata.*", *globs] if chosen else None
        return self._fetch(commit, patterns, folder)

    def _fetch(
        self, revision: str | None, patterns: list[str] | None, folder: Path | None = None
    ) -> Path:
        from huggingface_hub import snapshot_download

        try:
            with hub_progress():
                fetched = snapshot_download(
                    self.repository,
                    repo_type="dataset",
                    revision=revision,
                    allow_patterns=patterns,
                    local_dir=folder,
                )
        # The client passes on the errors of whichever HTTP library its release uses.
        except Exception as error:
            raise InputError(
                f"It could not be downloaded from the Hub: {' '.join(str(error).split())}",
                remedy="Check the id and the connection. A private or gated dataset needs"
                " `hf auth login`.",
                file=self.repository,
            ) from error
        return Path(fetched)
