"""The rules of curation, and the record of what they did."""

from pathlib import Path
from typing import ClassVar, Self

from pydantic import model_validator

from datakit.manifest.model import Record
from datakit.runtime.settings import Settings, option


class CurateSettings(Settings, coerce_numbers_to_str=True, allow_inf_nan=False):
    """The rules' limits, by default Bukva's where its paper gives one. 0 or false turns one off."""

    min_side: int = option(720, "Reject clips with fewer pixels on the short side.", ge=0)
    min_frames: int = option(30, "Reject clips with fewer frames, before trimming.", ge=0)
    min_fps: float = option(15, "Reject clips with fewer frames a second.", ge=0)
    duplicates: bool = option(True, "Reject exact copies.")
    near_duplicates: bool = option(False, "Reject re-encoded and edited copies too.")

    min_exam: float = option(
        0.8, "The exam score that a validator needs for their votes to count.", ge=0, le=1
    )
    min_votes: int = option(3, "Votes that a clip needs.", ge=1)
    max_votes: int = option(5, "Count only a clip's first N votes.", ge=1)
    min_approval: float = option(
        0.7, "The share of a clip's votes that must be in favour.", ge=0, le=1
    )
    own_votes: bool = option(False, "Count a signer's vote on their own clip.")

    min_annotators: int = option(3, "Intervals that a clip needs.", ge=1)
    min_overlap: float = option(
        0.5, "The IoU with the median interval that most marks must reach.", ge=0, le=1
    )
    table_fps: float | None = option(
        None, "The tables' frame rate. By default each clip's own.", gt=0
    )

    pose_boxes: bool = option(False, "Take the signing hand's boxes from the clips' poses.")
    out_frames: int = option(
        5, "Reject a clip whose hand is out of view for N frames in a row.", ge=1
    )
    out_share: float = option(
        0.5, "A hand is out of view if over this share of its box is.", ge=0, lt=1
    )

    new_labels: bool = option(False, "Keep merged clips of classes that the first dataset lacks.")
    shared_signers: bool = option(True, "Equal signer ids in merged datasets are one person.")
    one_per_signer: bool = option(True, "Keep one clip for each signer and class.")

    no_sign: int = option(0, "Cut N extra samples from the frames outside signs.", ge=0)
    no_sign_label: str = option(
        "no sign", "The label of those extra samples.", pattern=r"^\S(.*\S)?$"
    )
    no_sign_frames: int = option(8, "The fewest frames in such a sample.", ge=1)
    no_sign_margin: int = option(3, "Frames to leave between such a sample and the sign.", ge=0)
    seed: int = option(0, "The same seed gives the same result.", ge=0)
    trim: bool = option(True, "Cut each clip to its sign.")
    fps: float | None = option(30, "Convert to this rate. 0 converts nothing.", ge=0, le=240)

    @model_validator(mode="after")
    def _votes_in_order(self) -> Self:
        if self.max_votes < self.min_votes:
            raise ValueError(f"max_votes, {self.max_votes}, is below min_votes, {self.min_votes}")
        return self


class CrowdTables(Settings):
    """What people and detectors said about the clips. A rule runs only if it has its table."""

    exams: Path | None = option(None, "Exam results: validator_id, score.", metavar="TABLE")
    votes: Path | None = option(None, "Votes: sample_id, validator_id, vote.", metavar="TABLE")
    intervals: Path | None = option(
        None, "Marked signs: sample_id, annotator_id, start_frame, end_frame.", metavar="TABLE"
    )
    boxes: Path | None = option(
        None, "Boxes of hands: sample_id, frame, x1, y1, x2, y2.", metavar="TABLE"
    )

    @model_validator(mode="after")
    def _exams_serve_votes(self) -> Self:
        if self.exams and not self.votes:
            raise ValueError("exams say whose votes count, so they need the table of votes")
        return self


class Step(Settings):
    """One rule of the funnel. `rejected` counts clips by reason, and names none."""

    rule: str
    title: str
    rejected: dict[str, int] = {}
    added: int = 0
    left: int


class CurateRecord(Record):
    """What each rule of curation did, as stored with the manifest."""

    section: ClassVar[str] = "curate"
    header: ClassVar[tuple[str, ...]] = ("Step", "Rejected", "Added", "Left", "Why")

    settings: CurateSettings
    steps: tuple[Step, ...]
    notes: tuple[str, ...] = ()

    def rows(self) -> list[tuple[str, ...]]:
        """The funnel as table rows, under `header`."""
        return [
            (
                step.title,
                *(f"{n:,}" if n else "" for n in (sum(step.rejected.values()), step.added)),
                f"{step.left:,}",
                "; ".join(f"{reason} ({n:,})" for reason, n in step.rejected.items()),
            )
            for step in self.steps
        ]
