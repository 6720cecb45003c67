"""What the sdist and the wheel hold, and what they say that they need."""

import ast
import subprocess
import sys
import tarfile
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from hatchling.builders.sdist import SdistBuilder
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

REPOSITORY = Path(__file__).parents[2]
# One is for type checkers, and the other runs in an environment of its own.
NOT_INSTALLED = {"_typeshed", "mediapipe"}
# Great Expectations takes pandas' frames, `dask` is a command, and libraries load the others.
USED_WITHOUT_IMPORT = {"pandas", "dask", "s3fs", "onnxscript", "torchvision"}


@pytest.fixture(scope="module")
def sdist(tmp_path_factory):
    return next(SdistBuilder(str(REPOSITORY)).build(directory=str(tmp_path_factory.mktemp("dist"))))


def package_files(root):
    files = (path for path in (root / "datakit").rglob("*") if path.is_file())
    return {path.relative_to(root) for path in files if "__pycache__" not in path.parts}


def test_the_sdist_holds_no_data(sdist):
    with tarfile.open(sdist) as archive:
        paths = [Path(name).parts[1:] for name in archive.getnames()]
    assert {parts[0] for parts in paths if len(parts) > 1} == {"src", ".dvc"}


def test_its_wheel_is_whole_and_writes_the_repositorys_own_pipeline(sdist, tmp_path):
    site = tmp_path / "site"
    install = [
        "install",
        "-q",
        "--no-deps",
        "--no-build-isolation",
        "--no-compile",
        "--no-cache-dir",
    ]
    subprocess.run([sys.executable, "-m", "pip", *install, "--target", site, sdist], check=True)
    assert package_files(site) == package_files(REPOSITORY / "src")
    assert {path.name for path in site.glob("*.dist-info/licenses/**/*")} > {"LICENSE", "NOTICE"}
    run = [sys.executable, "-m", "datakit", "init", tmp_path / "project"]
    subprocess.run(run, cwd=site, check=True, capture_output=True)
    for name in ("dvc.yaml", "params.yaml", ".dvc/config"):
        assert (tmp_path / "project" / name).read_text() == (REPOSITORY / name).read_text()


def imported_libraries():
    modules = set()
    for file in (REPOSITORY / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                modules |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module)
    tops = {module.partition(".")[0] for module in modules}
    return tops - sys.stdlib_module_names - NOT_INSTALLED - {"datakit"}


def test_each_import_is_declared_and_each_dependency_is_used():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    lists = {"core": project["dependencies"], **project["optional-dependencies"]}
    del lists["dev"], lists["docs"]
    declared = {
        canonicalize_name(Requirement(line).name) for each in lists.values() for line in each
    }
    providers = packages_distributions()
    used = {canonicalize_name(name) for top in imported_libraries() for name in providers[top]}
    assert declared - {"datakit"} == used | USED_WITHOUT_IMPORT
