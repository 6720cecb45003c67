"""What a repository on the Hub holds before a push."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from huggingface_hub import HfApi
from huggingface_hub.errors import RepositoryNotFoundError

from datakit.publish.export.record import CARD_FILE, RECORD_FILE, Config, ExportRecord, parse_record


@dataclass(frozen=True)
class Remote:
    """`commit` is None for a repository that is yet to be made."""

    commit: str | None = None
    private: bool = True
    files: frozenset[str] = frozenset()
    tags: dict[str, str] = field(default_factory=dict)
    card: str | None = None
    record: ExportRecord | None = None

    @property
    def configs(self) -> tuple[Config, ...]:
        """Those that datakit pushed."""
        return self.record.configs if self.record else ()


def read_remote(api: HfApi, repo: str) -> Remote:
    try:
        info = api.dataset_info(repo, timeout=30)
    except RepositoryNotFoundError:
        return Remote()
    files = frozenset(api.list_repo_files(repo, repo_type="dataset", revision=info.sha))

    def read(name: str) -> bytes | None:
        if name not in files:
            return None
        with tempfile.TemporaryDirectory() as cache:
            copy = api.hf_hub_download(
                repo, name, repo_type="dataset", revision=info.sha, cache_dir=cache
            )
            return Path(copy).read_bytes()

    card, record = read(CARD_FILE), read(RECORD_FILE)
    refs = api.list_repo_refs(repo, repo_type="dataset")
    return Remote(
        commit=info.sha,
        private=bool(info.private),
        files=files,
        tags={tag.name: tag.target_commit for tag in refs.tags},
        card=card.decode(errors="replace") if card else None,
        record=parse_record(record, file=f"{repo}/{RECORD_FILE}") if record else None,
    )
