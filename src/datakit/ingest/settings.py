"""What a user can say about a dataset, where recognition is not enough."""

from pydantic import ConfigDict

from datakit.runtime import Settings


class IngestSettings(Settings):
    """Every setting is optional, and corrects what would be recognised without it."""

    # YAML reads `0: A` and `[0, 1]` as numbers, and labels are text.
    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: str | None = None
    """The dataset's name. By default that of its folder or archive."""
    pattern: str | None = None
    """Fields in each path, as in `user_{signer_id}/{label:.1}{}.jpg`."""
    columns: dict[str, str] = {}
    """The header of the table column that holds each field."""
    splits: dict[str, str] = {}
    """The folder, table, list or glob that holds each split."""
    tables: tuple[str, ...] = ()
    """The only tables to read, as paths or globs."""
    preset: str | None = None
    """A preset to insist on, or `none` to use none."""
    config: str | None = None
    """Which config of a Hugging Face dataset to read."""
    labels: tuple[str, ...] | dict[str, str] | None = None
    """The label map: names in class order, or each of the publisher's codes with its name."""
    letters: bool | None = None
    """Whether each label is a sequence of letters. By default, if its header or tier says so."""
    tiers: tuple[str, ...] = ()
    """The tiers of ELAN files to read, as names or globs."""
    prefix: str | None = None
    """Read only the ELAN annotations that start with this, such as `FS:`, and drop it."""
