"""Each sample's bytes, read and cleaned once, in a scratch file.

Archives and pixel tables are quick only in their own order, which shards must not keep: it
would give away the alphabetical order of the real names. Every config draws on the one spool.
"""

import hashlib
from pathlib import PurePosixPath
from typing import IO

import polars as pl

from datakit import media, poses
from datakit.errors import InputError
from datakit.manifest import Manifest
from datakit.publish.export.settings import ExportSettings
from datakit.publish.scrub.media import scrub_media
from datakit.runtime import counted

# Equal values may be pixels of two shapes.
_CONTENT = ["sha256", "width"]
_ENTRY = pl.Schema(
    {"start": pl.Int64, "size": pl.Int64, "sha256": pl.String, "video_name": pl.String}
)
# Arrow's binary type has 32-bit offsets.
_LARGEST_FILE = 2**31 - 2**27


class Spool:
    def __init__(self, file: IO[bytes], settings: ExportSettings) -> None:
        self._file = file
        self._settings = settings
        self._index = pl.DataFrame(
            schema={"sha256": pl.String, "width": pl.Int32, "entry": pl.Struct(_ENTRY)}
        )

    def add(self, manifest: Manifest) -> pl.Series:
        """For each row, its entry: `start`, `size`, `sha256` as stored, and a video's name."""
        samples = manifest.samples
        if absent := samples["sha256"].null_count():
            raise InputError(
                f"No media file was read for {counted(absent, 'sample')}.",
                remedy="Ingest the table together with its media. To publish the split alone, "
                "export with --manifest-only --keep sample_id.",
                file=manifest.file,
            )
        if poses.are_keypoints(samples):
            raise InputError(
                "Its samples are keypoint files, and an export embeds only images and video.",
                remedy="Publish the split with --manifest-only, beside the files themselves.",
                file=manifest.file,
            )
        new = samples.join(self._index, on=_CONTENT, how="anti", nulls_equal=True)
        new = new.sort("media_root", "path", "row").unique(
            _CONTENT, keep="first", maintain_order=True
        )
        if new.height:
            self._file.seek(0, 2)
            encoded = media.read_encoded(manifest.with_samples(new))
            rows = zip(encoded, media.encoded_paths(new), strict=True)
            entries = pl.DataFrame([self._store(*row) for row in rows], _ENTRY, orient="row")
            self._index = self._index.vstack(new.select(*_CONTENT, entry=entries.to_struct()))
        return samples.select(_CONTENT).join(
            self._index, on=_CONTENT, how="left", nulls_equal=True, maintain_order="left"
        )["entry"]

    def read(self, start: int, size: int) -> bytes:
        self._file.seek(start)
        return self._file.read(size)

    def _store(self, data: bytes, path: str) -> tuple[int, int, str, str | None]:
        if len(data) > _LARGEST_FILE:
            cause = "A Parquet cell holds at most 1.9 GB."
            raise InputError(cause, remedy="Cut the file into parts.", file=path)
        is_video = media.is_video(path)
        data = self._cleaned(data, path, is_video=is_video)
        start, sha256 = self._file.tell(), hashlib.sha256(data).hexdigest()
        self._file.write(data)
        name = sha256[:16] + PurePosixPath(path).suffix.lower() if is_video else None
        return start, len(data), sha256, name

    def _cleaned(self, data: bytes, path: str, *, is_video: bool) -> bytes:
        tags, audio = self._settings.keep_metadata, self._settings.keep_audio
        if tags and (audio or not is_video):
            return data
        return scrub_media(data, name=path, video=is_video, keep_audio=audio, keep_tags=tags)
