"""What the review page asks of the server. Samples are named by id, and never by a file's path."""

import threading
from bisect import bisect_left
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl
from flask import Blueprint, Response, request
from PIL import Image
from pydantic import Field

from datakit.browser import pictures
from datakit.browser.review import queues
from datakit.browser.review.browsing import Search, find_groups
from datakit.browser.review.session import Choice, Saved, Session
from datakit.errors import InputError
from datakit.lineage.affine import IDENTITY, in_words
from datakit.manifest import Manifest
from datakit.manifest.schema import SCENE
from datakit.media.stores import Store, keeping_stores
from datakit.runtime.settings import Settings

Json = dict[str, Any]

PAGE = "review.html"
_PAIRS_AHEAD = 8
_SIDE = 1280
# A template has an id of its own manifest, which may equal that of a sample.
_TEMPLATE = "template:"


class Place(Settings):
    """Where the page is: at the first undecided pair from `position` on, or the last before it."""

    queue: Literal["links", "near", "scenes", "ids", "labels", "takes"] | None = None
    position: int = 0
    back: bool = False


class Wanted(Settings):
    ids: tuple[str, ...] = Field(max_length=256)
    side: int = Field(_SIDE, ge=16, le=_SIDE)


class Two(Settings):
    """Two samples, and the pose that leads from the first's frame to the second's."""

    first: str
    second: str
    about: Literal["family", "scene"] = "family"
    pose: tuple[float, ...] | None = Field(None, min_length=6, max_length=6)
    basis: str | None = None


def review_routes(session: Session) -> Blueprint:
    routes, views, media = Blueprint("review", __name__), Views(session), Media(session)
    routes.before_request(session.heed_withdrawals)
    for name in ("state", "decide", "undo", "audit", "groups", "pair"):
        routes.add_url_rule(
            f"/api/{name}", name, views.answer, methods=["POST"], defaults={"name": name}
        )
    for name in ("pictures", "clip", "offset", "difference", "cut"):
        routes.add_url_rule(
            f"/api/{name}", name, media.answer, methods=["POST"], defaults={"name": name}
        )
    return routes


class Views:
    """The answers that describe the review. Each that changes it also gives the new `state`."""

    def __init__(self, session: Session) -> None:
        self.session = session

    def answer(self, name: str) -> Any:
        body = request.get_json()
        with self.session.lock:
            return getattr(self, name)(body)

    def decide(self, body: Any) -> Json:
        saved = self.session.decide(Choice.model_validate(body))
        name = getattr(self.session, saved.file).path.name
        return self.state(body) | {"saved": saved.model_dump() | {"name": name}}

    def undo(self, body: Any) -> Json:
        self.session.undo(Saved.model_validate(body))
        return self.state(body)

    def audit(self, body: Any) -> Json:
        self.session.audit_again()
        return self.state(body)

    def state(self, _: Any) -> Json:
        session, place = self.session, Place.model_validate(request.args.to_dict())
        if place.queue == queues.NEAR:
            session.seek_near_misses()
        # Before the queues, so that a job that ends meanwhile is asked about once more.
        job = {"name": session.job.name, "problem": session.job.problem, "audits": session.audits}
        dataset, standing = session.dataset, session.standing()
        names = [
            name
            for name, queue in session.queues.items()
            if name == queues.NEAR or (queue is not None and len(queue))
        ]
        waiting = {name: session.open_positions(name) for name in names}
        return {
            "name": dataset.manifest.info.name,
            "audit": _audit_figures(dataset.summary),
            "counts": standing.counts,
            "queues": {name: None if each is None else len(each) for name, each in waiting.items()},
            "pairs": self._pairs(place, waiting.get(place.queue or "") or []),
            "job": job,
            "splits": dataset.splits,
            "labels": standing.labels.drop_nulls().unique().sort().head(5000).to_list(),
            "has_scenes": dataset.samples[SCENE].count() > 0,
        }

    def _pairs(self, place: Place, waiting: Sequence[int]) -> list[Json]:
        at = max(bisect_left(waiting, place.position) - place.back, 0)
        queue = self.session.queues.get(place.queue or "")
        return [
            self._pair(queue.row(position, named=True)) | {"position": position, "number": number}
            for number, position in enumerate(waiting[at : at + _PAIRS_AHEAD], start=at + 1)
            if queue is not None
        ]

    def _pair(self, pair: Json) -> Json:
        session, second = self.session, pair["second"]
        described = pair | {
            "first": self._sample(pair["first"]),
            "transform": pair["pose"] and in_words(np.reshape(pair["pose"], (1, 2, 3)))[0],
        }
        for side in ("beside_first", "beside_second"):
            described[side] = [self._sample(row) for row in pair[side] or ()]
        if pair["about"] == "take":
            marks = session.intervals.rows_by(session.person).get(described["first"]["id"], [])
            described["marks"] = [int(cell) for cell in marks[:2] if cell.isdecimal()]
            if session.templates and second is not None:
                template = _described(session.templates, second)
                return described | {"second": template | {"id": f"{_TEMPLATE}{second}"}}
        return described | {"second": None if second is None else self._sample(second)}

    def _sample(self, row: int) -> Json:
        standing = self.session.standing()
        sample = _described(self.session.dataset.manifest, row)
        label = standing.labels[row] or sample["label"]
        return sample | {"label": label, "aside": bool(standing.is_aside[row])}

    def groups(self, body: Any) -> Json:
        total, groups = find_groups(self.session.standing(), Search.model_validate(body))
        for group in groups:
            group["members"] = [self._sample(row) for row in group["members"]]
        return {"total": total, "groups": groups}

    def pair(self, body: Any) -> Json:
        """Any two samples as a pair, with their link if they have one."""
        two, dataset = Two.model_validate(body), self.session.dataset
        ends = {"first": dataset.row(two.first), "second": dataset.row(two.second)}
        links = dataset.links.filter(
            pl.col("first").is_in(ends.values()), pl.col("second").is_in(ends.values())
        )
        return self._pair(
            queues.as_queue(links if len(links) else [ends], two.about).row(0, named=True)
        )


def _described(manifest: Manifest, row: int) -> Json:
    sample = manifest.samples.row(row, named=True)
    is_clip = sample.get("frames") and sample.get("fps")
    return {
        "id": sample["sample_id"],
        "name": sample["path"] + ("" if sample["row"] is None else f", row {sample['row']}"),
        "label": sample["label"] or " + ".join(sample["labels"] or ()),
        "split": sample["split"],
        "signer": sample["signer_id"],
        "clip": {"frames": sample["frames"], "fps": sample["fps"]} if is_clip else None,
    }


def _audit_figures(summary: Json) -> Json | None:
    """What the last audit said, and only another audit can update."""
    if not summary:
        return None
    scenes = summary.get("scenes") or {}
    crossings = scenes["crossings"] if scenes.get("published") else []
    return {
        "verdict": summary["verdict"],
        "clean": summary.get("clean"),
        "scenes": [[each["split"], each["touched"]] for each in crossings if each["leaks"]],
    }


class Media:
    """The answers that decode samples. They have a lock of their own, so no decision waits."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._lock = threading.Lock()
        self._stores: dict[Path, Store] = {}

    def answer(self, name: str) -> Any:
        with self._lock, keeping_stores(self._stores):
            return getattr(self, name)(request.get_json())

    def _find(self, sample_id: str) -> tuple[Manifest, int]:
        dataset, templates = self.session.dataset, self.session.templates
        if templates and sample_id not in dataset:
            takes = self.session.queues[queues.TAKES]
            rows = () if takes is None else takes["second"].drop_nulls().unique()
            if found := [row for row in rows if sample_id == f"{_TEMPLATE}{row}"]:
                return templates, found[0]
        return dataset.manifest, dataset.row(sample_id)

    def pictures(self, body: Any) -> Json:
        wanted, dataset = Wanted.model_validate(body), self.session.dataset
        rows = {sample_id: dataset.row(sample_id) for sample_id in wanted.ids}
        images = pictures.read_rows(dataset.manifest, list(rows.values()), side=wanted.side)
        return {name: pictures.picture_address(images[row]) for name, row in rows.items()}

    def clip(self, body: Any) -> Response:
        if len(ids := Wanted.model_validate(body).ids) != 1:
            raise InputError("Ask for one clip at a time.")
        manifest, row = self._find(ids[0])
        video = pictures.playable(pictures.read_clip(manifest, row), manifest.samples["fps"][row])
        return Response(video, mimetype="video/mp4")

    def offset(self, body: Any) -> Json:
        """The frames of two linked clips that show the same moment."""
        from datakit.lineage.clips.motion import matching_frames

        two = Two.model_validate(body)
        first, second = (pictures.read_clip(*self._find(each)) for each in (two.first, two.second))
        return {"frames": matching_frames(first, second, _pose(two), closest=True)}

    def difference(self, body: Any) -> Json:
        from datakit.lineage.images.verification import aligned_difference

        two = Two.model_validate(body)
        difference = aligned_difference(*self._images(two), _pose(two))
        return {"picture": pictures.picture_address(difference)}

    def cut(self, body: Any) -> Json:
        return {"picture": pictures.picture_address(self._images(Two.model_validate(body))[0])}

    def _images(self, two: Two) -> tuple[Image.Image, Image.Image]:
        """Both pictures. A scan shows the cut that its slice came from."""
        dataset = self.session.dataset
        rows = [dataset.row(two.first), dataset.row(two.second)]
        images = pictures.read_rows(dataset.manifest, rows, side=_SIDE)
        first, second = (images[row] for row in rows)
        if two.basis == "slice":
            from datakit.lineage.images.slices import closest_cut

            first = closest_cut(dataset.manifest.taken(np.array(rows[:1])), second)
        return first, second


def _pose(two: Two) -> Sequence[float]:
    return two.pose or IDENTITY.ravel().tolist()
