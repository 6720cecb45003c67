import inspect
import pkgutil
import re
from pathlib import Path

import pytest

from manual.python import exports, packages

PAGE = Path(__file__).parents[2] / "docs/reference/python.md"
# Valid arguments are all that these need, so they have no errors to describe.
NEVER_FAIL = {"caching", "capped", "limit_cores", "normalised", "warm_up"}


def section(function, title):
    found = re.search(rf"^(?:{title}):\n((?: +.*\n?)+)", inspect.getdoc(function) or "", re.M)
    return found[1] if found else ""


@pytest.fixture(scope="module")
def functions():
    values = (value for package in packages() for value in exports(package).values())
    return {value for value in values if not inspect.isclass(value)}


def test_the_page_lists_exactly_what_is_exported():
    rows = re.findall(r"^\| `(datakit[\w.]*)` \| (\[.*)", PAGE.read_text(encoding="utf-8"), re.M)
    listed = {package: set(re.findall(r"`(\w+)`", names)) for package, names in rows}
    assert listed == {each.__name__: set(exports(each)) for each in packages() if exports(each)}


def test_no_module_has_the_name_of_an_export():
    """Importing such a module would put it in the export's place."""
    for package in packages()[1:]:
        modules = {found.name for found in pkgutil.iter_modules(package.__path__)}
        assert not modules & set(getattr(package, "__all__", ())), package.__name__


def test_every_function_describes_its_parameters_result_and_errors(functions):
    gaps = []
    for function in functions:
        signature = inspect.signature(function)
        described = re.findall(r"^    \**(\w+):", section(function, "Args"), re.M)
        if described != list(signature.parameters):
            gaps.append(f"{function.__name__}: Args")
        gives_nothing = re.search(
            r"^None$|\[None\]$", inspect.formatannotation(signature.return_annotation)
        )
        if not gives_nothing and not section(function, "Returns|Yields"):
            gaps.append(f"{function.__name__}: Returns")
        if bool(section(function, "Raises")) == (function.__name__ in NEVER_FAIL):
            gaps.append(f"{function.__name__}: Raises")
    assert not sorted(gaps)


def test_every_parameter_that_takes_a_path_takes_a_str(functions):
    only_paths = [
        f"{function.__name__}({name})"
        for function in functions
        for name, parameter in inspect.signature(function).parameters.items()
        if re.search(r"\bPath\b", kind := str(parameter.annotation)) and "str" not in kind
    ]
    assert not sorted(only_paths)
