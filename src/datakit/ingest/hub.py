"""Datasets on the Hugging Face Hub. Nothing is fetched unless the path is plainly a Hub id."""

import re
from dataclasses import dataclass
from pathlib import Path

from datakit.errors import InputError
from datakit.ingest.cards import choose_config

# One slash too, because that is what `Path` leaves of two.
_HUB_ID = re.compile(
    r"(?:hf:/{0,2}(?:datasets/)?|https:/{1,2}(?:huggingface|hf)\.co/datasets/)"
    r"(?P<repository>[\w.-]+(?:/[\w.-]+)?)(?:(?:@|/tree/)(?P<revision>[\w./-]+?))?/?"
)


@dataclass(frozen=True)
class HubId:
    """
    >>> HubId.parse("hf://datasets/owner/name@v1.0"), HubId.parse("owner/name")
    (HubId(repository='owner/name', revision='v1.0'), None)
    """

    repository: str
    revision: str | None

    @classmethod
    def parse(cls, text: str) -> "HubId | None":
        found = _HUB_ID.fullmatch(text)
        return None if found is None else cls(found["repository"], found["revision"])

    def download(self, config: str | None) -> Path:
        """The folder in the Hub's cache that holds the card and one config's files."""
        from huggingface_hub import errors

        try:
            folder = self._fetch(["README.md"], self.revision)
            card = folder / "README.md"
            text = card.read_text("utf-8-sig", errors="replace") if card.exists() else ""
            chosen = choose_config(text, config, file=self.repository)
            # A folder of images needs its metadata, which a card's patterns may not cover.
            wanted = chosen and ["README.md", "*metadata.*", *chosen.globs]
            # The folder is named after the commit, so both requests see one state.
            return self._fetch(wanted or None, folder.name)
        except (errors.HfHubHTTPError, OSError, ValueError) as error:
            raise InputError(
                f"It could not be downloaded from the Hub: {' '.join(str(error).split())}",
                remedy="Check the id and the connection. A private or gated dataset needs"
                " `hf auth login`.",
                file=self.repository,
            ) from error

    def _fetch(self, patterns: list[str] | None, revision: str | None) -> Path:
        from huggingface_hub import snapshot_download

        return Path(
            snapshot_download(
                self.repository, repo_type="dataset", revision=revision, allow_patterns=patterns
            )
        )
