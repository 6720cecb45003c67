"""What an export may reveal."""

from pydantic import Field

from datakit.runtime import Settings


class ExportSettings(Settings):
    """By default nothing leaves that could name a person."""

    manifest_only: bool = Field(
        False, description="Ids, hashes and splits, without media or labels"
    )
    keep: tuple[str, ...] = Field((), description="Columns to publish as they are")
    real_ids: bool = Field(False, description="No pseudonyms, for ids that are public already")
    keep_metadata: bool = Field(False, description="EXIF and container tags")
    keep_audio: bool = False
    shard_megabytes: float = Field(300, gt=0)
