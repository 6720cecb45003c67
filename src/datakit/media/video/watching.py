"""Showing the frames that an ingest decodes to a later step, which then need not decode them."""

import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from datakit.media.members import Member, Spool
from datakit.media.video.clip import Clip

if TYPE_CHECKING:
    from datakit.media.video.decoding import Decoded

# Makes something of a clip whose `end` is known, from every one of its frames.
Watch = Callable[[Clip, Iterator["Decoded"]], Any]
# A sample's `sha256`, and the start and the end of its sign interval or else of all its frames.
Key = tuple[str, int, int]
_IN_MEMORY = 1 << 20


class Watcher:
    """What `watch` made of some clips, in a temporary file. Any thread may add to it."""

    def __init__(self, watch: Watch) -> None:
        self.watch, self._spool, self._seen = watch, Spool(_IN_MEMORY), dict[Key, Member]()

    def __contains__(self, key: Key) -> bool:
        return key in self._seen

    def __getitem__(self, key: Key) -> Any:
        return pickle.loads(self._seen[key].read())

    def __setitem__(self, key: Key, seen: object) -> None:
        self._seen[key] = self._spool.append(pickle.dumps(seen, pickle.HIGHEST_PROTOCOL))


_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


@contextmanager
def watching(watch: Watch) -> Iterator[None]:
    """Let `watch` see the clips that this block ingests, and keep its results for `watch_clips`."""
    token = _watcher.set(Watcher(watch))
    try:
        yield
    finally:
        _watcher.reset(token)


def current_watcher() -> Watcher | None:
    return _watcher.get()
