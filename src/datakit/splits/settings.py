"""What a user can ask of a split."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from datakit.manifest.schema import TEST, TRAIN, ordered_splits
from datakit.runtime.settings import Settings, option
from datakit.runtime.text import listed

MAX_FOLDS = 1000
_SCHEMES = ("ratios", "folds", "leave_one_out", "adopt")
_BY_SPLIT = ("pin", "min_signers", "cover", "complete_signers")


def _as_tuple(value: object) -> object:
    return (value,) if isinstance(value, str) else value


def _once_each(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))


def _as_ids(value: object) -> object:
    ids = value if isinstance(value, list | tuple) else [value]
    return tuple(str(each) if isinstance(each, int) else each for each in ids)


# YAML may give one name where a list is expected, and numbers for ids.
Names = Annotated[tuple[str, ...], BeforeValidator(_as_tuple), AfterValidator(_once_each)]
Ids = Annotated[tuple[str, ...], BeforeValidator(_as_ids)]
Unknown = Literal["refuse", "set-aside", "independent"]


class KeySettings(Settings):
    """Which groups must stay whole.

    `by` defaults to every group key that has values. `unknown` says what becomes of rows whose
    key is not known. Ids that look alike (`07`, `7`) are one group, except in `distinct` keys.
    """

    by: Names | None = option(
        None, "A column whose groups must each stay in one part.", metavar="KEY"
    )
    unknown: Unknown = option("refuse", "What to do with samples whose key is unknown.")
    distinct: Names = option(
        (), "Take this key's ids as written, so that 07 and 7 differ.", metavar="KEY"
    )
    seed: int = option(0, "The same seed gives the same result.", ge=0)


class RepairSettings(KeySettings):
    """How to make a published split clean.

    Nothing moves into or out of the part named by `keep`, and whatever shares a group with it is
    set aside. The `strategy` mends other leaks, by moving samples or by dropping them.
    """

    strategy: Literal["move", "drop"] = option(
        "move", "End a leak by moving samples, or by setting them aside."
    )
    keep: str | None = option(
        None, "Move nothing into or out of this part, as in 'test'.", metavar="PART"
    )


class SplitSettings(KeySettings):
    """How to assign samples to parts. The default is a holdout of 80% and 20%.

    >>> SplitSettings(by="signer_id", ratios={"test": 25, "train": 75}).shares
    {'train': 0.75, 'test': 0.25}
    >>> SplitSettings(by=[], leaky=True, folds=2).shares
    {'fold0': 0.5, 'fold1': 0.5}
    """

    ratios: dict[str, float] | None = option(
        None, "The parts and their shares. By default train=0.8,test=0.2.", metavar="PART=SHARE,..."
    )
    folds: int | None = option(
        None, "Make K folds, in place of train and test.", metavar="K", ge=2, le=MAX_FOLDS
    )
    leave_one_out: bool = option(False, "Make one fold for each group, such as each signer.")
    adopt: bool = option(False, "Freeze the input's own split, if it is clean.")
    leaky: bool = option(False, "Let the split leak, for comparison. Without --by it is random.")
    major: int | None = option(None, "Assign the samples afresh, as version N.0.", ge=1, lt=10**9)
    balance: Names = option((), "Spread this column's values evenly too.", metavar="COLUMN")
    pin: dict[str, dict[str, Ids]] = option(
        {}, "Put a group in a part, as in test:signer_id=7.", metavar="PART:KEY=ID"
    )
    min_signers: dict[str, Annotated[int, Field(ge=1)]] = option(
        {}, "Give a part at least N signers, as in test=5.", metavar="PART=N"
    )
    cover: Names = option((), "A part that must have every label.", metavar="PART")
    complete_signers: Names = option(
        (), "A part whose signers each have every label.", metavar="PART"
    )
    crossed: Literal["refuse", "drop"] = option(
        "refuse", "What to do when the keys link nearly everything."
    )
    rare_labels: Literal["train", "set-aside"] = option(
        "train", "Where a label goes if the train part would lack it."
    )
    drop_keys: dict[str, Annotated[str, Field(pattern=r"\S")]] = option(
        {}, "Give up a key that was promised, and say why.", flag="--drop-key", metavar="KEY=REASON"
    )

    @property
    def shares(self) -> dict[str, float]:
        """Each split's share of the samples. Empty where the data decides what splits there are."""
        if self.leave_one_out or self.adopt:
            return {}
        if self.folds:
            return {f"fold{number}": 1 / self.folds for number in range(self.folds)}
        ratios = self.ratios or {TRAIN: 0.8, TEST: 0.2}
        names = ordered_splits(ratios)
        total = sum(ratios[name] for name in names)
        return {name: round(ratios[name] / total, 12) for name in names}

    def updated(self, **changes: object) -> Self:
        """These settings with some replaced, and without those that the new ones rule out."""
        kept = self.model_dump(exclude_defaults=True)
        if changes.keys() & set(_SCHEMES):
            kept = {name: value for name, value in kept.items() if name not in _SCHEMES}
            splits = self.model_validate({n: changes[n] for n in _SCHEMES if n in changes}).shares
            if splits.keys() != self.shares.keys():
                kept = {name: value for name, value in kept.items() if name not in _BY_SPLIT}
        if changes.keys() & {"by", "leaky"} and not (self.leaky and changes.get("leaky")):
            kept = {name: value for name, value in kept.items() if name not in ("by", "leaky")}
        return self.model_validate({**kept, **changes})

    @field_validator("ratios")
    @classmethod
    def _usable_ratios(cls, ratios: dict[str, float] | None) -> dict[str, float] | None:
        if ratios is None:
            return None
        for name, ratio in ratios.items():
            # What a Hugging Face dataset and a folder can both be called.
            if not re.fullmatch(r"[a-z][a-z0-9_]*", name) or name == "all":
                raise ValueError(f"a part cannot be called {name!r}: use names like train or val")
            if not ratio >= 1e-9:
                raise ValueError(f"the ratio of {name} is {ratio}, and must be above 0")
        if TRAIN not in ratios or len(ratios) < 2:
            raise ValueError("give train and at least one more part, as in train=0.8,test=0.2")
        total = sum(ratios.values())
        if not (abs(total - 1) < 0.011 or abs(total - 100) < 1.1):
            raise ValueError(f"they add up to {total:g}, and must add up to 1 or to 100")
        return ratios

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        schemes = [name for name in _SCHEMES if getattr(self, name)]
        if len(schemes) > 1:
            raise ValueError(f"give only one of {listed(schemes)}")
        if self.by == () and not self.leaky:
            raise ValueError("a split by no key leaks: name a key in `by`, or set `leaky`")
        for setting in _BY_SPLIT:
            for name in getattr(self, setting):
                if name not in self.shares:
                    splits = listed(self.shares) or f"not chosen under {schemes[0]}"
                    raise ValueError(f"{setting} names the part {name!r}; the parts are {splits}")
        return self
