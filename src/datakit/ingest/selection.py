"""The files that a user means by the path in `--split` or `--table`."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from datakit.errors import InputError
from datakit.media import Store, member_name
from datakit.runtime import listed


def _spellings(store: Store, path: str) -> list[str]:
    """`path` from the dataset's root, with or without its wrapping folders."""
    typed, root = Path(path).absolute().resolve(), store.path.resolve()
    if typed.is_relative_to(root) and typed != root:
        path = typed.relative_to(root).as_posix()
    name = (member_name(path) or "").rstrip("/")
    folders = store.wrapper.split("/")
    wrappers = ("/".join(folders[start:]) + "/" for start in range(len(folders)))
    return [name, *(f"{name}/".removeprefix(wrapper)[:-1] for wrapper in wrappers)] if name else []


def select_files(store: Store, path: str, *, option: str) -> list[str]:
    """The file at `path`, those in the folder at `path`, or those that fit it as a glob."""
    for spelling in _spellings(store, path):
        folder = f"{spelling}/".lstrip("/")
        found = [name for name in store.names if name == spelling or name.startswith(folder)]
        if found := found or [name for name in store.names if fnmatchcase(name, spelling)]:
            return found
    top = dict.fromkeys(name.partition("/")[0] for name in store.names)
    raise InputError(
        f"{option} names {path!r}, which is not in the dataset. It holds {listed(top, most=8)}.",
        remedy="Give a path inside the dataset, or give a folder that holds both as the dataset.",
        file=store.path,
    )


def given_splits(store: Store, splits: Mapping[str, str]) -> dict[str, str]:
    """The split of each file that `--split` covers. A folder inside another overrules it."""
    chosen = {split: select_files(store, path, option="--split") for split, path in splits.items()}
    assigned: dict[str, str] = {}
    for split in sorted(chosen, key=lambda split: -len(chosen[split])):
        for earlier in {assigned[name] for name in chosen[split] if name in assigned}:
            if not set(chosen[split]) < set(chosen[earlier]):
                raise InputError(
                    f"--split gives the same files to {earlier!r} and to {split!r}.",
                    remedy="Give each split its own folder, table or list.",
                    file=store.path,
                )
        assigned |= dict.fromkeys(chosen[split], split)
    return assigned


def given_folders(store: Store, splits: Mapping[str, str]) -> dict[str, str]:
    """The split of each folder that `--split` names."""
    return {
        spelling: split
        for split, path in splits.items()
        for spelling in _spellings(store, path)
        if any(name.startswith(f"{spelling}/") for name in store.names)
    }
