"""Push an export to the Hub: check it against the repository, commit it, and tag it."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from datakit.errors import CheckFailed, InputError
from datakit.publish.export.record import (
    CARD_FILE,
    RECORD_FILE,
    SHARD_PATH,
    Config,
    ExportRecord,
    read_record,
)
from datakit.publish.hub.card import card_fields, merge_cards
from datakit.publish.hub.guards import Comparison, refuse_exposure, refuse_release
from datakit.publish.hub.purge import (
    Remains,
    find_remains,
    purge,
    refuse_files_in_use,
    release_refs,
)
from datakit.publish.hub.repository import Change, Head, HubNotReached, Repository
from datakit.runtime.progress_bars import hub_progress
from datakit.runtime.text import counted, listed

History = Literal["purge", "keep"]

# The Hub checks each file of a commit within one request, and asks for fewer than 100.
MAX_COMMIT_FILES = 50


@dataclass(frozen=True)
class PushResult:
    """What a push did. `commit` is None after a dry run, and `purged` names erased files."""

    repo: str
    private: bool
    tag: str
    commit: str | None
    uploaded: tuple[str, ...]
    removed: tuple[str, ...]
    purged: tuple[str, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Plan:
    """The files that bring a repository up to an export, and leave the rest of it alone."""

    uploads: dict[str, Path | bytes]
    removals: tuple[str, ...]
    tag: str
    notes: list[str]

    def commits(self) -> list[Change]:
        """One commit, or else new shards, the card and stale shards in turn, so it always loads."""
        change: Change = {**self.uploads, **dict.fromkeys(self.removals)}
        if len(change) <= MAX_COMMIT_FILES:
            return [change]
        shards = {name: change.pop(name) for name in [*change] if SHARD_PATH.fullmatch(name)}
        new = _batches({name: content for name, content in shards.items() if content})
        stale = _batches({name: None for name, content in shards.items() if not content})
        return [*new, change, *stale]


def push_export(
    folder: Path | str,
    repo: str,
    *,
    public: bool = False,
    drop: Collection[str] = (),
    history: History | None = None,
    republish: bool = False,
    widen: bool = False,
    dry_run: bool = False,
) -> PushResult:
    """Upload an export to a dataset repository, and remove its stale shards and plots.

    The token is the one that `hf auth login` stored, or HF_TOKEN. HF_ENDPOINT names another Hub.

    Args:
        folder: A folder that `export_dataset` wrote.
        repo: The repository, as OWNER/NAME. It is created if it does not exist.
        public: Create a public repository, or allow a push to one. This needs a licence, a word on
            consent, versions that pass `check`, and a datasheet that is current.
        drop: Other configs to take out of the repository.
        history: Whether to `purge` or `keep` earlier commits that may hold withdrawn samples.
        republish: Allow samples that an earlier push left out as withdrawn.
        widen: Allow media, columns, real ids, metadata or sound that the repository lacks.
        dry_run: Only read, and return what would be done.

    Returns:
        The commit and its tag, and the files that were uploaded, removed and purged.

    Raises:
        CheckFailed: The push would publish, or go on serving, something that was not allowed.
        InputError: The folder is not an export, or the Hub refused or could not be read.
    """
    folder, repository = Path(folder), Repository(repo)
    local = read_record(folder)
    with hub_progress():
        head, notes = _read_head(repository, history, dry_run=dry_run)
        comparison = Comparison(folder, local, repository, head)
        refuse_exposure(repo, local, head, public=public)
        if not republish:
            comparison.refuse_returning_samples()
        if not widen:
            comparison.refuse_widening()
        plan, remains = _plan(folder, local, repository, head, drop), Remains()
        if head.commit and comparison.has_withdrawals:
            comparison.refuse_stale_configs(_staying(local, head, drop))
            remains = find_remains(repository, head, local, comparison.is_current)
        notes += [*plan.notes, *_history_notes(repository, head, remains, history)]
        if public and (faults := comparison.release_faults()):
            # Taking a withdrawn person off the Hub must not wait for anything else.
            if history != "purge" or not remains or widen or comparison.count_new():
                refuse_release(faults, repo)
            notes += [f"To mend before the next public push: {fault}" for fault in faults]
        to_purge, commit = remains if history == "purge" else Remains(), None
        refuse_files_in_use(to_purge, head, plan.removals)
        if not dry_run:
            commit = _commit(repository, local, plan, head, public=public)
            if to_purge:
                commit = purge(repository, to_purge, local)
            repository.move_tag(plan.tag, commit)
            release_refs(repository, to_purge)
    private = head.private if head.commit else not public
    if private and public:
        notes.append(
            "The repository was private and stays so, as making it public opens its whole "
            "history. Change that in its settings on the Hub."
        )
    purged = tuple(name or oid for oid, name in to_purge.files.items())
    # The client makes no commit where every file is as it was.
    uploaded = () if commit and commit == head.commit else (*plan.uploads,)
    return PushResult(repo, private, plan.tag, commit, uploaded, plan.removals, purged, (*notes,))


def _read_head(
    repository: Repository, history: History | None, *, dry_run: bool
) -> tuple[Head, list[str]]:
    """Read the repository. A dry run may do without, unless it is asked about the history."""
    try:
        head = repository.head()
    except HubNotReached:
        if history or not dry_run:
            raise
        return Head(), ["The Hub was not reached, so this is the plan for a new repository."]
    if head.commit or not dry_run:
        return head, []
    cause = "The repository does not exist, or this token may not read it"
    if history:
        remedy = "Check its name, and log in with `hf auth login`."
        raise repository.failure(f"{cause}, so its history is unknown.", remedy)
    return head, [f"{cause}, so this is the plan for a new one."]


def _staying(local: ExportRecord, head: Head, drop: Collection[str]) -> list[Config]:
    replaced = {*drop, *(config.name for config in local.configs)}
    return [config for config in head.configs if config.name not in replaced]


def _plan(
    folder: Path, local: ExportRecord, repository: Repository, head: Head, drop: Collection[str]
) -> Plan:
    pushed, earlier, fields = local.config(), head.record, card_fields(head)
    _refuse_unknown_drops(repository, local, head, drop, fields["configs"])
    # The scheme that a repository opens with stays its default, and owns the plain version tags.
    leads = earlier is None or earlier.default in drop or earlier.config().scheme == pushed.scheme
    default = earlier.default if earlier and not leads else pushed.name
    configs = {c.name: c for c in (*_staying(local, head, drop), *local.configs)}
    ordered = [configs.pop(default), *configs.values()]
    merged = ExportRecord.of(local.name, ordered, local.settings, local.key_id)
    # A shard's name holds its hash, so one that is there is the same.
    shards = {shard.path for config in local.configs for shard in config.shards}
    present = shards & head.files.keys()
    uploads: dict[str, Path | bytes] = {n: folder / n for n in local.files if n not in present}
    uploads[RECORD_FILE] = merged.model_copy(update={"plots": local.plots}).json_text().encode()
    replaced = {*drop, *(config.name for config in local.configs)}
    card, notes = merge_cards(folder, head, fields, merged, replaced)
    uploads[CARD_FILE] = card.encode()
    stale = [
        name
        for name in sorted(head.files.keys() - shards)
        if (shard := SHARD_PATH.fullmatch(name)) and shard["config"] in replaced
    ]
    # A plot that the card no longer shows may still count a person who has withdrawn.
    stale += sorted((head.files.keys() & (earlier.plots if earlier else ())) - {*local.plots})
    return Plan(uploads, tuple(stale), f"v{pushed.version}" if leads else pushed.name, notes)


def _refuse_unknown_drops(
    repository: Repository,
    local: ExportRecord,
    head: Head,
    drop: Collection[str],
    entries: list[dict[str, str]],
) -> None:
    pushed = {config.name for config in local.configs}
    others = {*(c.name for c in head.configs), *(e["config_name"] for e in entries)} - pushed
    if unknown := set(drop) - others:
        # A push that is repeated after a failure may have dropped them already.
        gone = unknown
        if _staying(local, head, drop):
            gone = {config.name for config in repository.past_configs("main")}
        unknown -= gone - pushed
    if unknown:
        raise InputError(
            f"There is no config {listed(sorted(unknown))} to drop.",
            remedy=f"The repository's other configs: {listed(sorted(others)) or 'none'}.",
        )


def _history_notes(
    repository: Repository, head: Head, remains: Remains, history: History | None
) -> list[str]:
    """Say what becomes of the history. Both outcomes can do harm, so neither is the default."""
    if not remains:
        why = "the history holds no sample that is withdrawn here"
        why = why if head.commit else "the repository is new, so check its name"
        return [f"Nothing is purged: {why}."] if history == "purge" else []
    held = f"withdrawn samples in earlier uploads of {listed(remains.configs) or 'unnamed files'}"
    if history == "keep":
        return [f"The history was kept, so it may still serve {held}."]
    lost = (
        f"{counted(len(remains.files), 'stored file')}, every earlier commit and every earlier "
        f"tag ({listed(repository.tags(), most=20) or 'none'})"
    )
    refs = (
        f" These also keep earlier commits: {listed(remains.refs, most=20)}. A purge deletes the "
        "refs of closed pull requests. Close the open ones, and delete the branches."
    )
    refs = refs if remains.refs else ""
    if history == "purge":
        copies = "Downloads and other people's copies cannot be recalled."
        return [f"The purge takes {lost}. {copies}{refs}"]
    raise CheckFailed(
        f"Nothing was pushed. Its history may hold {held}, and would go on serving them.",
        remedy=f"Add --history purge to erase, for good, {lost}. If the samples may stay "
        f"published, add --history keep.{refs}",
        file=repository.name,
    )


def _batches(change: Change) -> list[Change]:
    items = list(change.items())
    return [dict(items[n : n + MAX_COMMIT_FILES]) for n in range(0, len(items), MAX_COMMIT_FILES)]


def _commit(
    repository: Repository, local: ExportRecord, plan: Plan, head: Head, *, public: bool
) -> str:
    if head.commit is None:
        repository.create(private=not public)
    first, *later = plan.commits()
    commit = repository.commit(local, first, parent=head.commit)
    for change in later:
        commit = repository.commit(local, change, parent=commit)
    # The client silently leaves out whatever the repository's .gitignore matches.
    if absent := sorted(set(local.files) - repository.files(commit).keys()):
        cause = f"The commit lacks {listed(absent, most=3)}, so it was not tagged."
        raise repository.failure(cause, "If the repository's .gitignore matches them, change it.")
    return commit
