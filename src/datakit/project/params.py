"""Reading `params.yaml` into typed settings, and the settings that only a project has."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    ValidationError,
    model_validator,
)

from datakit.augment import AugmentSettings
from datakit.checks import CheckSettings
from datakit.curation import CrowdTables, CurateSettings
from datakit.errors import InputError
from datakit.evaluation import (
    AblationSettings,
    EvaluateSettings,
    LadderSettings,
    ShiftSettings,
    TransferSettings,
)
from datakit.ingest import IngestSettings
from datakit.lineage import CalibrateSettings, LinkSettings
from datakit.mitigation import MitigationSettings
from datakit.project.demo import DemoSettings
from datakit.publish.export.record import ExportSettings
from datakit.runtime.formats import refuse_newer
from datakit.runtime.parsing import read_yaml
from datakit.runtime.paths import as_path
from datakit.runtime.settings import Settings, describe_invalid
from datakit.slices.settings import SliceStudy
from datakit.splits import SplitSettings
from datakit.splits.settings import Names
from datakit.splits.versions.folder import is_split_folder, listed_versions
from datakit.splits.versions.freezing import settings_for
from datakit.splits.versions.record import number_of

_AUTO_FOLDS = 5

# `false` turns a stage off, and `true` runs it with its defaults.
Switch = BeforeValidator(lambda value: {} if value is True else None if value is False else value)


def _check_name(name: str) -> str:
    # Names become folders, stage names and words of a shell command. DVC reads dots as nesting.
    if not (name[:1].isalnum() and name.replace("-", "").replace("_", "").isalnum()):
        raise ValueError("a name has only letters, digits, - and _, and starts with neither sign")
    return name


Name = Annotated[str, AfterValidator(_check_name)]
# A key with nothing after it is how people write an empty section.
Blank = BeforeValidator(lambda value: {} if value is None else value)


class Dataset(Settings):
    """Where a dataset is, and how it is read."""

    raw: Annotated[Path, BeforeValidator(lambda raw: as_path(raw) if isinstance(raw, str) else raw)]
    """The dataset's folder or archive."""
    ingest: Annotated[IngestSettings, Blank] = IngestSettings()
    """Corrections to how it is read."""


class PrepareSettings(Dataset):
    """Crop each image to its box, if it has one, and resize it to a square of `size`.

    `augment` adds edited copies before any split is made, as a careless publisher would.
    """

    size: int = Field(28, ge=8, le=4096)
    """The side of each image, in pixels."""
    grey: bool = True
    """Whether the images become grey."""
    augment: AugmentSettings = AugmentSettings(copies=0)
    """The edited copies to add before any split."""


class ProjectSplit(SplitSettings):
    """An entry of `splits`. `folds: auto` makes five folds, or as many as the data allows."""

    _auto_folds: bool = False

    @model_validator(mode="wrap")
    @classmethod
    def _read_auto(cls, given: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if not (isinstance(given, dict) and given.get("folds") == "auto"):
            return validate(given)
        split = validate({**given, "folds": _AUTO_FOLDS})
        split._auto_folds = True
        return split

    def to_try(self, folder: Path) -> list[SplitSettings]:
        """The settings to freeze `folder` with, the best first. Frozen folds keep their number."""
        settings = SplitSettings.model_validate(self.model_dump(exclude_unset=True))
        if not self._auto_folds:
            return [settings]
        counts = [*range(_AUTO_FOLDS, 1, -1)]
        if is_split_folder(folder) and (frozen := settings_for(folder).folds):
            major, _ = number_of(listed_versions(folder)[-1].version)
            counts = counts if (self.major or 0) > major else [frozen]
        return [settings.model_copy(update={"folds": count}) for count in counts]


class Release(ExportSettings):
    """An entry of `releases`: what one export holds, and the repository that it is pushed to.

    `splits` holds names such as `signer`, or `signer/v1.0` for one version. The first is the
    default config. Without any, it is every split that is not leaky.
    """

    splits: Names = ()
    """The splits to publish. By default each that is not leaky."""
    all_versions: bool = False
    """Earlier versions too. After a withdrawal, those on the Hub must be exported again or
    dropped."""
    repository: str | None = Field(None, pattern=r"^[\w.-]+/[\w.-]+$")
    """`OWNER/NAME` on the Hugging Face Hub."""


class Curation(CurateSettings):
    """The `curate` section. `merge` names the datasets, under `others`, whose clips are added."""

    merge: tuple[Name, ...] = ()
    """Datasets under `others` whose clips are added."""


class Tables(CrowdTables):
    """Curation's tables, and those that an analysis of slices may join."""

    samples: Path | None = None
    """A table with a row for each sample, for slices to join."""
    signers: Path | None = None
    """The same, for each signer."""
    labels: Path | None = None
    """The same, for each label."""


class Tracing(Settings):
    """The `trace` section. `sources` names the dataset, under `others`, of the originals."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    sources: Name | None = None
    """The dataset under `others` that holds the originals."""


class Analysis(Settings):
    """An entry of `analyses`, of exactly one kind. `external` names a dataset under `others`."""

    ladder: Annotated[LadderSettings | None, Blank] = None
    """Measure what each kind of leak is worth."""
    ablation: Annotated[AblationSettings | None, Blank] = None
    """Weigh more people against more samples."""
    calibrate: Annotated[CalibrateSettings | None, Blank] = None
    """Measure each linking rule on this dataset."""
    shift: Annotated[ShiftSettings | None, Blank] = None
    """Measure how far the test images are from the training images."""
    transfer: Annotated[TransferSettings | None, Blank] = None
    """Score the models on another dataset."""
    slices: Annotated[SliceStudy | None, Blank] = None
    """Find whom a model fails."""
    mitigation: MitigationSettings | None = None
    """Compare ways to close a gap between groups."""
    external: Name | None = None
    """The dataset under `others` to test on."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if len(self.model_fields_set - {"external"}) != 1:
            kinds = ", ".join(name for name in type(self).model_fields if name != "external")
            raise ValueError(f"give exactly one of {kinds}")
        if self.transfer and not self.external:
            raise ValueError("transfer needs `external`, a dataset named under `others`")
        return self


class Params(Dataset):
    """All of `params.yaml`: a section for each stage.

    `custom` is left to stages that the user adds.
    """

    model_config = ConfigDict(coerce_numbers_to_str=True)

    format: Literal[1, 2] = 1
    """The version of this file's format."""
    dataset: Name
    """The dataset's name, which its manifests and datasheet take."""
    demo: dict[Name, Annotated[DemoSettings, Blank]] = {}
    """Synthetic datasets to draw, each into `data/NAME.zip`."""
    prepare: dict[Name, PrepareSettings] = {}
    """Datasets to crop and resize, each into `data/NAME.zip`."""
    others: dict[Name, Dataset] = {}
    """Further datasets, to trace to, merge with or test on."""
    curate: Annotated[Curation | None, Switch] = None
    """The rules for filtering and cutting clips, or `false` for none."""
    tables: Annotated[Tables, Blank] = Tables()
    """The tables that curation and slices read. Keep them outside `raw`."""
    trace: Annotated[Tracing, Blank] = Tracing()
    """Where the samples' originals are."""
    link: Annotated[LinkSettings, Blank] = LinkSettings()
    """How copies and scenes are found."""
    splits: dict[Name, Annotated[ProjectSplit, Blank]] = {}
    """The splits to freeze."""
    augment: Annotated[AugmentSettings, Blank] = AugmentSettings()
    """The edited copies to add to each split's training samples."""
    check: Annotated[CheckSettings, Blank] = CheckSettings()
    """What the gate requires, beyond its own checks."""
    evaluate: Annotated[EvaluateSettings, Blank] = EvaluateSettings()
    """The models to score on each split."""
    analyses: dict[Name, Analysis] = {}
    """Analyses to run, each into `results/analyses/NAME`."""
    releases: dict[Name, Annotated[Release, Blank]] = {}
    """Exports to write, each into `exports/NAME`."""
    custom: Any = None
    """Settings for stages of your own. datakit does not read them."""

    @model_validator(mode="after")
    def _others_are_declared(self) -> Self:
        externals = (each.external for each in self.analyses.values())
        for name in (self.trace.sources, *externals, *(self.curate.merge if self.curate else ())):
            if name is not None and name not in self.others:
                raise ValueError(f"{name!r} is not among the datasets under `others`")
        tracked = dict(self.tables)
        joining = (each.slices or each.mitigation for each in self.analyses.values())
        for join in (join for each in joining if each for join in each.join):
            if join.table not in tracked.values():
                raise ValueError(
                    f"list {join.table} under `tables`, as samples, signers or labels, "
                    "so that DVC sees when it changes"
                )
        if any(tracked[name] for name in CrowdTables.model_fields) and not self.curate:
            raise ValueError("`tables` are read by curation, so `curate` cannot be false")
        return self


def read_params(project: Path = Path()) -> Params:
    """Read and validate a project's `params.yaml`."""
    path = project / "params.yaml"
    if not path.is_file():
        remedy = "Run this in a project's folder. `datakit init DIR` makes one."
        raise InputError("There is no such file.", remedy=remedy, file=path)
    content = read_yaml(path) or {}
    refuse_newer(content, file=path)
    try:
        return Params.model_validate(content)
    except ValidationError as error:
        remedy = "Correct it there. docs/reference/settings.md lists every setting."
        raise InputError(describe_invalid(error), remedy=remedy, file=path) from error
