"""What a project adds to the gate, under `check:` in `params.yaml`."""

from pathlib import Path
from typing import Literal

from pydantic import JsonValue, ValidationError, field_validator

from datakit.errors import InputError
from datakit.runtime.formats import refuse_newer
from datakit.runtime.parsing import read_yaml
from datakit.runtime.paths import project_root
from datakit.runtime.settings import Settings, describe_invalid, option


class OwnExpectation(Settings):
    """One of Great Expectations' expectations, spelled as in its suites.

    It sees the rows of `splits`, or of every part. Under folds, `test` is each fold in turn and
    `train` the others. Below `critical`, a miss is a warning.
    """

    type: str
    """Its name in Great Expectations, such as `expect_column_values_to_be_between`."""
    kwargs: dict[str, JsonValue] = {}
    """Its arguments."""
    splits: tuple[str, ...] = ()
    """The parts whose rows it sees. By default all of them."""
    severity: Literal["critical", "warning", "info"] = "critical"
    """Only a `critical` one fails the gate."""
    description: str | None = None
    """Its title in the report."""

    @field_validator("kwargs")
    @classmethod
    def _only_plain_values(cls, kwargs: dict[str, JsonValue]) -> dict[str, JsonValue]:
        # Great Expectations hands a condition to `DataFrame.query`, which runs Python.
        if kwargs.get("row_condition") is not None:
            raise ValueError("row_condition is not supported; choose rows with `splits`")
        if any(isinstance(value, dict) and "$PARAMETER" in value for value in kwargs.values()):
            raise ValueError("$PARAMETER is not supported; write the value itself")
        return kwargs


class CheckSettings(Settings):
    """Settings of the gate: a project's own expectations, and what it waives or tightens."""

    expectations: tuple[OwnExpectation, ...] = ()
    """Checks of your own."""
    distinct: tuple[str, ...] = option(
        (), "Take this key's ids as written, so that 07 and 7 differ.", metavar="KEY"
    )
    unseen_labels: bool = option(
        False, "Allow labels that are absent from train, as in zero-shot tasks."
    )
    strict: bool = option(False, "Fail on warnings too.")


def read_settings(path: Path, *, optional: bool = False) -> CheckSettings:
    """The `check:` section of a YAML file such as `params.yaml`."""
    content = read_yaml(path)
    refuse_newer(content, file=path)
    section = content.get("check") if isinstance(content, dict) else None
    if section is None and not optional:
        raise InputError("It has no `check:` section.", remedy="Put the settings there.", file=path)
    try:
        return CheckSettings.model_validate(section or {})
    except ValidationError as error:
        raise InputError(
            f"Under `check:`, {describe_invalid(error)}.",
            remedy=f"Correct it there. The settings are {', '.join(CheckSettings.model_fields)}.",
            file=path,
        ) from error


def project_settings(path: Path, given: CheckSettings | None = None) -> CheckSettings:
    """Read `check:` from the project that holds `path`. Whatever `given` sets overrules it."""
    stored, root = CheckSettings(), project_root(path)
    if root and (root / "params.yaml").is_file():
        stored = read_settings(root / "params.yaml", optional=True)
    if given is None:
        return stored
    return stored.model_copy(update={name: getattr(given, name) for name in given.model_fields_set})
