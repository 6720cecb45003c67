"""`params.yaml`, parsed once into typed settings."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import BeforeValidator, ConfigDict, JsonValue, ValidationError, model_validator

from datakit.augment import AugmentSettings
from datakit.checks import CheckSettings
from datakit.curation import CrowdTables
from datakit.errors import InputError
from datakit.evaluation import EvaluateSettings
from datakit.lineage import LinkSettings
from datakit.project.demo import DemoSettings
from datakit.project.settings import (
    Analysis,
    Blank,
    Curation,
    Dataset,
    Name,
    PrepareSettings,
    Tracing,
)
from datakit.runtime import describe_invalid, read_yaml
from datakit.splits import SplitSettings

# `false` turns a stage off, and `true` runs it with its defaults.
Switch = BeforeValidator(lambda value: {} if value is True else None if value is False else value)


class Params(Dataset):
    """A section for each stage. `custom` is left to stages that the user adds."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    dataset: Name
    demo: dict[Name, Annotated[DemoSettings, Blank]] = {}
    prepare: dict[Name, PrepareSettings] = {}
    others: dict[Name, Dataset] = {}
    curate: Annotated[Curation | None, Switch] = None
    tables: Annotated[CrowdTables, Blank] = CrowdTables()
    trace: Annotated[Tracing, Blank] = Tracing()
    link: Annotated[LinkSettings, Blank] = LinkSettings()
    splits: dict[Name, Annotated[SplitSettings, Blank]] = {}
    augment: Annotated[AugmentSettings, Blank] = AugmentSettings()
    check: Annotated[CheckSettings, Blank] = CheckSettings()
    evaluate: Annotated[EvaluateSettings, Blank] = EvaluateSettings()
    analyses: dict[Name, Analysis] = {}
    custom: JsonValue = None

    @model_validator(mode="after")
    def _others_are_declared(self) -> Self:
        externals = (each.external for each in self.analyses.values())
        for name in (self.trace.sources, *externals, *(self.curate.merge if self.curate else ())):
            if name is not None and name not in self.others:
                raise ValueError(f"{name!r} is not among the datasets under `others`")
        if self.tables != CrowdTables() and not self.curate:
            raise ValueError("`tables` are read by curation, so `curate` cannot be false")
        return self


def read_params(project: Path = Path()) -> Params:
    path = project / "params.yaml"
    if not path.is_file():
        remedy = "Run this in a project's folder. `datakit init DIR` makes one."
        raise InputError("There is no such file.", remedy=remedy, file=path)
    try:
        return Params.model_validate(read_yaml(path) or {})
    except ValidationError as error:
        remedy = "Correct it there. docs/pipeline.md lists every setting."
        raise InputError(describe_invalid(error), remedy=remedy, file=path) from error
