"""What a branch changes in the data: each split against a git ref, with its scores."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from datakit.checks.output import one_line
from datakit.errors import CheckFailed
from datakit.manifest import Manifest
from datakit.manifest.model import absolute
from datakit.runtime.paths import project_root
from datakit.runtime.text import counted, listed, markdown_table, markdown_text
from datakit.splits.describing import count_changes
from datakit.splits.versions.diff import compare, count_people, labels_in_use
from datakit.splits.versions.folder import is_split_folder, listed_versions, read_version
from datakit.splits.versions.git import Checkout
from datakit.splits.versions.record import record_of
from datakit.splits.versions.withdrawals import find_withdrawals


@dataclass(frozen=True)
class State:
    """A split at one commit. `scores` is each model's score by its title, if of this version."""

    version: str
    samples: int
    people: int
    labels: int
    scores: dict[str, str]


@dataclass(frozen=True)
class SplitChange:
    """A split before and after. People are counted and never named. A new one has no `before`."""

    split: str
    before: State | None
    after: State
    samples: dict[str, int]
    people_added: int
    people_removed: int
    labels_added: tuple[str, ...]
    labels_removed: tuple[str, ...]
    comparable: bool
    verdict: str

    @property
    def sentences(self) -> Iterator[str]:
        if self.before is None:
            return
        if self.before.version != self.after.version:
            yield f"Of samples: {count_changes(self.samples)}."
        if self.people_added or self.people_removed:
            yield f"Of people: {self.people_added:,} added, {self.people_removed:,} removed."
        for verb, labels in (("added", self.labels_added), ("removed", self.labels_removed)):
            if labels:
                yield f"Labels {verb}: {listed(labels, most=20)}."
        yield self.verdict

    @property
    def rows(self) -> list[list[str]]:
        """Each measure with its value before and after."""
        states = (self.before, self.after)
        models = dict.fromkeys(model for state in states if state for model in state.scores)

        def column(state: State | None) -> list[str]:
            if state is None:
                return ["none"] * (4 + len(models))
            counts = (f"{state.samples:,}", f"{state.people:,}" if state.people else "unknown")
            scores = (state.scores.get(model, "not scored") for model in models)
            return [state.version, *counts, f"{state.labels:,}", *scores]

        names = ["Version", "Samples", "People", "Labels", *models]
        return [list(row) for row in zip(names, *map(column, states), strict=True)]


def changes_since(tables: Sequence[Path], ref: str) -> list[SplitChange]:
    """Compare the split of each frozen version among `tables` with what git's `ref` has.

    A split with the same version and the same scores is left out.
    """
    changes = []
    for folder in dict.fromkeys(table.parent for table in tables if table.is_file()):
        # A damaged or lost version is for the gate to report.
        with suppress(CheckFailed):
            if is_split_folder(folder) and (change := _change(folder, ref)):
                changes.append(change)
    return changes


def _change(folder: Path, ref: str) -> SplitChange | None:
    checkout, entries = Checkout(folder), listed_versions(folder)
    commit = checkout.find(ref)
    earlier = checkout.versions(commit, folder)[-1:] if commit else ()
    if earlier and earlier[0] not in entries:
        return None
    file = _scores_file(folder)
    scores_now = file.read_bytes() if file and file.is_file() else None
    scores_then = checkout.read(commit, file) if file and commit else None
    if earlier == entries[-1:] and scores_now == scores_then:
        return None
    new = read_version(folder / entries[-1].file_name, entries[-1])
    name, after = folder.as_posix(), _state(new, scores_now)
    if not earlier:
        return SplitChange(name, None, after, {}, 0, 0, (), (), False, "The split is new.")
    old = read_version(folder / earlier[0].file_name, earlier[0])
    found = compare(old, new, find_withdrawals(folder))
    return SplitChange(
        split=name,
        before=_state(old, scores_then),
        after=after,
        samples=found.counts,
        people_added=found.people_added,
        people_removed=found.people_removed,
        labels_added=found.new_labels,
        labels_removed=found.lost_labels,
        comparable=found.comparable,
        verdict=found.verdict,
    )


def _scores_file(folder: Path) -> Path | None:
    root = project_root(folder)
    return root and root / "results" / "scores" / absolute(folder).name / "scores.json"


def _state(version: Manifest, stored: bytes | None) -> State:
    record, placed = record_of(version), version.samples.drop_nulls("split")
    scores = _scores(stored, record.fingerprint) if stored else {}
    labels = len(labels_in_use(placed))
    return State(record.version, placed.height, count_people(placed, like=version), labels, scores)


def _scores(stored: bytes, fingerprint: str) -> dict[str, str]:
    # Here, because the gate has no other use for scikit-learn.
    from datakit.evaluation.output import in_sentence
    from datakit.evaluation.results import ScoreReport

    with suppress(ValidationError):
        report = ScoreReport.model_validate_json(stored)
        if report.design.fingerprint == fingerprint:
            return {
                f"{model}, {in_sentence(own.measure)} %": own.interval.as_points()
                for model, own in report.scores.items()
            }
    return {}


def changes_text(changes: Sequence[SplitChange], ref: str) -> str:
    lines = [f"{_headline(changes, ref)}."]
    for change in changes:
        lines.append(f"  {change.split}{'' if change.before else ' (new)'}")
        lines += [f"    {name}: {old} → {new}" for name, old, new in change.rows if old != new]
        lines += [f"    {sentence}" for sentence in change.sentences]
    return "\n".join(map(one_line, lines))


def changes_markdown(changes: Sequence[SplitChange], ref: str) -> str:
    blocks = [f"### {markdown_text(_headline(changes, ref))}"]
    for change in changes:
        blocks.append(f"#### {markdown_text(change.split)}{'' if change.before else ' (new)'}")
        blocks.append(markdown_table(["", "Before", "After"], change.rows))
        blocks.append("\n".join(f"- {markdown_text(each)}" for each in change.sentences))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _headline(changes: Sequence[SplitChange], ref: str) -> str:
    if not changes:
        return f"No split has a new version or new scores since {ref}"
    return f"{counted(len(changes), 'split')} changed since {ref}"
