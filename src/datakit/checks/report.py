"""What the gate found, as data."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, JsonValue, computed_field

from datakit.runtime.text import counted

# The key that stands for exact copies, whether of the bytes or of the pixels.
COPIES = "sha256"


def key_title(key: str) -> str:
    return "exact copies" if key == COPIES else key


class _Result(BaseModel):
    # Unlike settings, a stored report may carry more than its fields: the computed ones.
    model_config = ConfigDict(frozen=True, defer_build=True)


class Sample(_Result):
    """A row at fault. `position` counts the table's rows from 1, without the header."""

    sample_id: str | None
    path: str | None
    split: str | None
    position: int | None


class Offender(_Result):
    """A group, label or value at fault, with its rows in each split and a few of those rows."""

    name: str | None
    splits: dict[str, int] = {}
    samples: tuple[Sample, ...] = ()


class Finding(_Result):
    """The outcome of one rule. `title` says what must hold, and `message` what does not.

    `leak` marks the rules that a split which is leaky on purpose may break. Of the `groups`
    at fault, `names` lists the first thousand and `examples` details the largest.
    """

    check: str
    key: str | None = None
    status: Literal["passed", "failed", "warning"]
    leak: bool = False
    title: str
    expectation: str | None = None
    arguments: dict[str, JsonValue] = {}
    message: str = ""
    remedy: str = ""
    groups: int = 0
    rows: int = 0
    names: tuple[str, ...] = ()
    examples: tuple[Offender, ...] = ()

    @property
    def public_title(self) -> str:
        """The title, unless it is a project's own, which may name people or values."""
        own = f"The project's own {self.expectation or 'expectation'}"
        return own if self.check == "own" else self.title

    def missed(self, message: str, *, remedy: str, warning: bool = False) -> Self:
        status = "warning" if warning else "failed"
        return self.model_copy(update={"status": status, "message": message, "remedy": remedy})


class SplitPair(_Result):
    """How many groups two splits share, and the rows that those have in the second."""

    first: str
    second: str
    groups: int
    rows: int


class Overlap(_Result):
    """How one key's groups lie across the parts.

    `rows` belong to the `shared_groups`. `leaked_rows` are the `held_out_rows` whose group is
    also trained on. Without a `train` part, as under folds, every row is held out in turn.
    """

    key: str
    groups: int
    shared_groups: int
    rows: int
    unknown_rows: int
    held_out_rows: int
    leaked_rows: int
    pairs: tuple[SplitPair, ...]


class CheckReport(_Result):
    """The verdict on one table.

    The `covered` keys were enforced, the `partial` ones among them only where they are known.
    `crossing` keys cross parts without having been promised, and `unchecked` ones are empty.
    `skipped` says which files and rows of the input are not in the table.
    """

    name: str
    version: str | None = None
    fingerprint: str | None = None
    leaky: bool = False
    rows: int = 0
    set_aside: int = 0
    derivatives: int = 0
    splits: dict[str, int] = {}
    covered: tuple[str, ...] = ()
    partial: tuple[str, ...] = ()
    crossing: tuple[str, ...] = ()
    unchecked: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()
    overlaps: dict[str, Overlap] = {}
    findings: tuple[Finding, ...] = ()

    @property
    def failures(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.status == "failed")

    @property
    def warnings(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.status == "warning")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return bool(self.findings) and not self.failures

    @computed_field  # type: ignore[prop-decorator]
    @property
    def tolerated(self) -> bool:
        """Whether it fails by the leak that it declares, and by nothing else."""
        return self.leaky and bool(self.failures) and all(f.leak for f in self.failures)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> str:
        """A few plain sentences, which always say what they cover."""
        return " ".join(self.statements)

    @property
    def statements(self) -> list[str]:
        """The verdict in parts: the outcome with its keys, then what it does not cover."""
        sentences = [self._outcome()]
        if self.covered:
            sentences[0] += f" Keys checked: {self._titles(self.covered)}."
        elif self.unchecked:
            sentences[0] += " No key was checked."
        if self.crossing:
            crossing = self._titles(self.crossing)
            sentences.append(f"A score does not cover these, which cross parts: {crossing}.")
        if self.unchecked:
            sentences.append(f"Unchecked, for lack of values: {self._titles(self.unchecked)}.")
        return [*sentences, *self.skipped]

    def without(self, check: str) -> Self:
        findings = tuple(finding for finding in self.findings if finding.check != check)
        return self.model_copy(update={"findings": findings})

    def strictly(self) -> Self:
        """This report with each warning as a failure."""
        note = "This is a warning, which `strict` makes a failure."
        findings = (
            f.missed(f.message, remedy=f"{f.remedy} {note}".strip()) if f.status == "warning" else f
            for f in self.findings
        )
        return self.model_copy(update={"findings": tuple(findings)})

    def _outcome(self) -> str:
        if self.passed:
            return f"Passes {counted(len(self.findings) - len(self.warnings), 'check')}."
        outcome = f"Fails {len(self.failures)} of {counted(len(self.findings), 'check')}."
        if self.tolerated:
            outcome = "Leaky on purpose, and nothing else is wrong."
        leaking = dict.fromkeys(f.key for f in self.failures if f.leak and f.key)
        return (
            f"{outcome} Leaks through: {', '.join(map(key_title, leaking))}."
            if leaking
            else outcome
        )

    def _titles(self, keys: tuple[str, ...]) -> str:
        return ", ".join(
            key_title(k) + (" (where known)" if k in self.partial else "") for k in keys
        )
