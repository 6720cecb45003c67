"""One review: the queues, what has been decided, and the work that runs in the background."""

import getpass
import threading
import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import NonNegativeInt

from datakit.browser.review import queues
from datakit.browser.review.dataset import Dataset
from datakit.browser.review.saving import CrowdTable, LineFile
from datakit.browser.review.standing import Flags, Groups, Standing
from datakit.browser.settings import ReviewSettings
from datakit.errors import DatakitError, InputError
from datakit.lineage.decisions import (
    DECISIONS_TEMPLATE,
    About,
    corrected,
    decided_pairs,
    decisions_on,
    pair_line,
    parse_decisions,
    quoted,
)
from datakit.runtime import caching
from datakit.runtime.outputs import refuse_overwrite
from datakit.runtime.settings import Settings
from datakit.splits import open_manifest
from datakit.splits.versions.withdrawals import find_withdrawals

FileName = Literal["decisions", "votes", "intervals"]


class Choice(Settings):
    """What a person decided about the sample `first`, or about it and `second`."""

    about: About | Literal["take", "interval"]
    first: str
    second: str = ""
    same: bool = False
    label: str = ""
    start: NonNegativeInt = 0
    end: NonNegativeInt = 0


class Saved(Settings):
    """A line that was added to a file. Undoing a decision removes it."""

    file: FileName
    line: str


class Job:
    """Slow work in a thread of its own, one piece at a time. `problem` says why the last failed."""

    def __init__(self) -> None:
        self.name: str | None = None
        self.problem: str | None = None

    def start(self, name: str, work: Callable[[], None]) -> None:
        def run() -> None:
            try:
                work()
            except (DatakitError, OSError) as error:
                self.problem = str(error)
            except Exception:
                traceback.print_exc()
                self.problem = "This is a fault in datakit. The terminal has the details."
            finally:
                self.name = None

        if self.name is None:
            self.name, self.problem = name, None
            threading.Thread(target=run, daemon=True).start()


class Session:
    """The state behind the page. Hold `lock` while using it, as requests have their own threads."""

    def __init__(self, path: Path, settings: ReviewSettings, *, media: Path | None = None) -> None:
        self.lock, self.job, self.audits = threading.RLock(), Job(), 0
        # Absolute, since auditing again changes the working directory.
        media, decisions = (each and each.absolute() for each in (media, settings.decisions))
        self._open = partial(Dataset.open, path.absolute(), media=media, decisions=decisions)
        self._templates = settings.templates and settings.templates.absolute()
        self.person = settings.name or getpass.getuser()
        self._path, self._withdrawals = path.absolute(), find_withdrawals(path).entries
        dataset = self._open()
        beside = dataset.decisions.with_name
        self.decisions = LineFile(dataset.decisions, DECISIONS_TEMPLATE)
        self.votes = CrowdTable(
            (settings.votes or beside("votes.csv")).absolute(), "sample_id,validator_id,vote,path"
        )
        self.intervals = CrowdTable(
            (settings.intervals or beside("intervals.csv")).absolute(),
            "sample_id,annotator_id,start_frame,end_frame,path",
        )
        self._load(dataset)
        for file in (self.decisions, self.votes, self.intervals):
            refuse_overwrite(file.path, *dataset.manifest.inputs)

    def _load(self, dataset: Dataset) -> None:
        groups = Groups(dataset)
        templates = open_manifest(self._templates) if self._templates else None
        found = {
            queues.CROSSING: queues.crossing_links(groups),
            queues.NEAR: None,
            queues.SCENES: queues.shared_scenes(groups),
            queues.IDS: queues.suspect_ids(dataset),
            queues.LABELS: queues.suspect_labels(dataset),
            queues.TAKES: queues.takes(dataset, templates),
        }
        with self.lock:
            self.dataset, self.groups, self.queues = dataset, groups, found
            self.templates = templates
            self._read: tuple[str, Standing] | None = None
            self._has_sought = False
            self.standing()

    def heed_withdrawals(self) -> None:
        """Open the dataset again if someone has withdrawn since, so that they are not shown."""
        if (entries := find_withdrawals(self._path).entries) != self._withdrawals:
            self._load(self._open())
            self._withdrawals = entries

    def standing(self) -> Standing:
        """The dataset under the decisions that the file holds now, whoever wrote them."""
        return self._standing_under(self.decisions.text())

    def _standing_under(self, text: str) -> Standing:
        if self._read is None or self._read[0].rstrip() != text.rstrip():
            decided = parse_decisions(text, self.dataset.names, self.decisions.path)
            standing = Standing(self.groups, decided)
            decided_pairs(decisions_on("scene", decided), standing.families)
            self._read = text, standing
        return self._read[1]

    def voted(self) -> Flags:
        """Whether this person has judged each row's take."""
        ids = self.dataset.samples["sample_id"]
        return ids.is_in(list(self.votes.rows_by(self.person))).to_numpy()

    def open_positions(self, name: str) -> Sequence[int] | None:
        """Where a queue's undecided pairs are, or None if they have yet to be sought."""
        if (queue := self.queues[name]) is None:
            return None
        if queue.is_empty():
            return []
        voted = self.voted() if name == queues.TAKES else np.zeros(0, dtype=bool)
        return np.flatnonzero(queues.still_open(name, queue, self.standing(), voted)).tolist()

    def decide(self, choice: Choice) -> Saved:
        """Save a decision, unless it cannot hold together with the earlier ones."""
        row = self.dataset.row(choice.first)
        if choice.about in ("take", "interval"):
            return self._judge_take(choice, row)
        name = self.dataset.names.name
        if choice.about == "aside":
            line = f"set aside  {name(row)}"
        elif choice.about == "label":
            if not choice.label.strip():
                raise InputError("The label is empty.", remedy="Type one, or set the sample aside.")
            line = f"label  {name(row)}  {quoted(choice.label.strip())}"
        else:
            other = self.dataset.row(choice.second)
            line = pair_line(choice.about, name(row), name(other), same=choice.same)
        self.decisions.add(line, check=self._require_usable)
        return Saved(file="decisions", line=line)

    def _require_usable(self, text: str) -> None:
        """Refuse a last line that the next audit would refuse, or that a second tab has beaten."""
        *earlier, new = decided = parse_decisions(text, self.dataset.names, self.decisions.path)
        for each in decisions_on(new.about, earlier) if new.about != "label" else ():
            if {each.first, each.second} == {new.first, new.second}:
                raise each.error("this is already decided.", "Undo that, or remove the line.")
        try:
            self._standing_under(text)
            if new.about in ("label", "person"):
                corrected(self.dataset.manifest, decisions_on(new.about, decided))
        except InputError as error:
            cause = error.cause.removeprefix(f"Line {new.line}: ")
            raise InputError(f"Not saved, since {cause[0].lower()}{cause[1:]}") from error

    def _judge_take(self, choice: Choice, row: int) -> Saved:
        sample = self.dataset.samples.row(row, named=True)
        if not sample.get("frames"):
            raise InputError("This is not a clip.", file=sample["path"])
        file: FileName = "votes" if choice.about == "take" else "intervals"
        cells: list[str | int] = ["yes" if choice.same else "no"]
        if choice.about == "interval":
            cells = [choice.start, choice.end]
            if not choice.start < choice.end <= sample["frames"]:
                raise InputError("The sign must start before it ends, and lie within the clip.")
        table: CrowdTable = getattr(self, file)
        table.rows_by(self.person)
        line = table.line_of([choice.first, self.person, *cells, sample["path"].replace("\n", " ")])
        table.add(line)
        return Saved(file=file, line=line)

    def undo(self, saved: Saved) -> None:
        getattr(self, saved.file).remove(saved.line)

    def seek_near_misses(self) -> None:
        def seek() -> None:
            from datakit.auditing.history import Request
            from datakit.lineage.near_misses import near_misses

            folder, manifest = self.dataset.audit_folder, self.dataset.manifest
            request = Request.read(folder) if folder else None
            with ExitStack() as stack:
                # The audit's cache has the pictures already, unless it was told to keep none.
                if folder and request and request.options.get("thumbnails", True):
                    stack.enter_context(caching(folder, Path(request.path).name, tidy=False))
                found = queues.ranked_near_misses(self.groups, near_misses(manifest))
            self.queues[queues.NEAR] = found

        # Once, or a search that fails would start again at each request.
        if not self._has_sought and self.job.name is None:
            self._has_sought = True
            self.job.start("Looking for near misses", seek)

    def audit_again(self) -> None:
        from datakit.auditing.history import Request

        folder = self.dataset.audit_folder
        if folder is None or (request := Request.read(folder)) is None:
            raise InputError(
                "It is not known how this audit was run, as it is older or from another machine.",
                remedy="Run `datakit audit` into this folder once, and review it again.",
            )
        if self.job.name:
            raise InputError(f"{self.job.name} now.", remedy="Try again when that is done.")

        def repeat() -> None:
            request.repeat(folder)
            self._load(self._open())
            self.audits += 1

        self.job.start("Auditing again", repeat)
