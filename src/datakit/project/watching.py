"""Digests of the inputs whose changes DVC cannot see, for stages to depend on.

DVC enters neither a link to a folder nor a folder that is a DVC project of its own, and it cannot
know which files a setting names: a user's model, the modules that it imports, or its weights. The
`watch` stage runs every time and lists these. A stage runs again only when its list differs.
"""

import ast
import os
import re
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path

import polars as pl

from datakit.project.params import Dataset, Params
from datakit.runtime import caching
from datakit.runtime.cache import Positions, open_cache
from datakit.runtime.files import atomic_folder, file_sha256, write_text
from datakit.runtime.settings import Settings

WATCHED = Path("data/watched")

_FACTORY = re.compile(r"((?:\w+\.)*\w+):[\w.]+")


def _settings_by_list(params: Params) -> dict[str, Settings]:
    return {
        **{f"prepare.{name}": each for name, each in params.prepare.items()},
        "ingest": params,
        **{f"ingest-other.{name}": each for name, each in params.others.items()},
        "link": params.link,
        "evaluate": params.evaluate,
        **{f"analyse.{name}": each for name, each in params.analyses.items()},
    }


def write_digests(params: Params) -> int:
    """Write each stage's list into `WATCHED`, and return how many files they name in all."""
    count = 0
    with caching(WATCHED.parent, str(WATCHED)), atomic_folder(WATCHED) as draft:
        for name, settings in _settings_by_list(params).items():
            files = dict(sorted(_unseen_files(settings)))
            lines = zip(_digests(list(files.values())), files, strict=True)
            # DVC warns about an empty dependency, so there is always a header.
            text = "sha256  input\n" + "".join(f"{digest}  {file!a}\n" for digest, file in lines)
            write_text(draft / f"{name}.txt", text)
            count += len(files)
    return count


def has_unseen_files(params: Params) -> bool:
    return any(any(_unseen_files(each)) for each in _settings_by_list(params).values())


def _unseen_files(settings: Settings) -> Iterator[tuple[str, Path]]:
    """Yield the files that DVC misses, each under a name that is the same on every machine."""
    if isinstance(settings, Dataset):
        return _hidden_in(settings.raw)
    return _named_in(settings.model_dump())


def _hidden_in(raw: Path) -> Iterator[tuple[str, Path]]:
    pending = [(raw, False, set[Path]())]
    while pending:
        folder, is_hidden, above = pending.pop()
        # A link may lead back to a folder above it.
        if not folder.is_dir() or (real := folder.resolve()) in above:
            continue
        is_hidden = is_hidden or (folder / ".dvc").is_dir()
        with suppress(PermissionError), os.scandir(folder) as listing:
            for entry in sorted(listing, key=lambda entry: entry.name):
                if entry.name.startswith("."):
                    continue
                if Path(entry).is_dir() if entry.is_symlink() else entry.is_dir():
                    pending.append((Path(entry), is_hidden or entry.is_symlink(), above | {real}))
                elif is_hidden and (file := Path(entry)).is_file():
                    yield file.as_posix(), file


def _named_in(value: object) -> Iterator[tuple[str, Path]]:
    """Yield the files that settings name, as paths or as `module:factory`."""
    if isinstance(value, dict | tuple | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _named_in(item)
    elif isinstance(value, Path) and value.is_file():
        yield value.as_posix(), value
    elif isinstance(value, str) and (factory := _FACTORY.fullmatch(value)):
        yield from _source_files(factory[1])


def _source_files(module: str) -> Iterator[tuple[str, Path]]:
    """Find a module and the user's modules that it imports, without running any of them."""
    pending, seen = [module], set()
    while pending:
        if (name := pending.pop()) in seen or not name:
            continue
        seen.add(name)
        pending.append(name.rpartition(".")[0])
        spec = _find(name)
        if spec is None or not spec.has_location or not (file := Path(str(spec.origin))).is_file():
            continue
        is_users = not _is_installed(file) and name.partition(".")[0] != "datakit"
        if is_users or name == module:
            yield name, file
        if is_users:
            pending += _imports(file, package=name if file.stem == "__init__" else spec.parent)


def _find(name: str) -> ModuleSpec | None:
    parent, _, last = name.rpartition(".")
    if not parent:
        with suppress(ValueError):
            return find_spec(name) or PathFinder.find_spec(name, [str(Path.cwd())])
        return None
    # `find_spec` would import the parent, and the finder wants it imported to look within it.
    folders = package.submodule_search_locations if (package := _find(parent)) else None
    spec = PathFinder.find_spec(last, list(folders)) if folders else None
    if spec:
        spec.name = name
    return spec


def _is_installed(file: Path) -> bool:
    in_packages = not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
    return in_packages or file.is_relative_to(sysconfig.get_path("stdlib"))


def _imports(file: Path, *, package: str | None) -> Iterator[str]:
    # The stage that imports a broken module says what is wrong with it.
    with suppress(SyntaxError, ValueError, ImportError):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{base}.{alias.name}" for alias in node.names)


def _digests(files: list[Path]) -> list[str]:
    """Hash each file. Only those that are new or touched since the last run are read."""
    stamps = ((file, file.stat()) for file in files)
    keys = pl.Series(
        [ascii((file, s.st_size, s.st_mtime_ns, s.st_ctime_ns)) for file, s in stamps],
        dtype=pl.String,
    )

    def compute(new: Positions) -> Iterator[pl.DataFrame]:
        yield pl.DataFrame({"digest": [file_sha256(files[at]) for at in new]})

    return open_cache("digests", depends_on=()).table(keys, compute)["digest"].to_list()
