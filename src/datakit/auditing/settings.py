"""What can be asked of an audit."""

from pathlib import Path
from typing import Any, Self

from pydantic import field_validator, model_validator

from datakit.ingest import IngestSettings
from datakit.lineage.settings import ALIGN, LinkSettings
from datakit.runtime.settings import option


class AuditSettings(LinkSettings, IngestSettings):
    """How the dataset is read and linked, which keys to check, and what the report shows."""

    by: tuple[str, ...] = option(
        (), "A column whose groups must each stay in one part.", metavar="KEY"
    )
    seed: int = option(0, "The same seed gives the same result.", ge=0)
    thumbnails: bool = option(True, "Show people's pictures in the report.")
    embed: str | None = option(
        None,
        "Use this timm model for scenes, labels and a probe, as in resnet18.a1_in1k.",
        metavar="MODEL",
    )
    embeddings: Path | None = option(
        None, "Use your own embeddings in place of --embed.", metavar="FILE"
    )
    predictions: Path | None = option(
        None, "Score your model's answers on leaked and unleaked samples apart.", metavar="TABLE"
    )
    against: str | None = option(
        None,
        "Seek the samples in another dataset, or in an earlier audit's folder.",
        metavar="PATH",
    )
    index: bool = option(True, "Store small grey pictures, for a later audit --against this one.")

    @field_validator("against", mode="before")
    @classmethod
    def _as_text(cls, path: Any) -> Any:
        return str(path) if isinstance(path, Path) else path

    @property
    def other_inputs(self) -> list[Path]:
        """What an audit reads beside its dataset, and so may not write over."""
        return [Path(self.against)] if self.against else []

    @property
    def stores_index(self) -> bool:
        return self.index and self.thumbnails and self.rule == ALIGN

    @property
    def for_linking(self) -> LinkSettings:
        unused = () if self.finds_scenes else ("embed", "embeddings")
        return LinkSettings(**self.model_dump(include=set(LinkSettings.model_fields) - {*unused}))

    @model_validator(mode="after")
    def _uses_embeddings(self) -> Self:
        """Unlike `link`, an audit has a use for them without scenes."""
        return self

    @field_validator("by", mode="before")
    @classmethod
    def _one_key(cls, keys: Any) -> Any:
        return (keys,) if isinstance(keys, str) else keys
