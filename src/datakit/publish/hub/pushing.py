"""An export to the Hub, as one tagged commit."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import yaml
from huggingface_hub import CommitOperation, CommitOperationAdd, CommitOperationDelete, HfApi
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError, OfflineModeIsEnabled
from huggingface_hub.utils import httpx  # type: ignore[attr-defined]

from datakit.errors import CheckFailed, InputError
from datakit.publish.export.record import Config, ExportRecord, read_record, verify_shards
from datakit.publish.export.sources import Source, find_source
from datakit.publish.hub.plan import Plan, plan_push
from datakit.publish.hub.remote import Remote, read_remote
from datakit.runtime import hub_progress, listed

_UNREACHABLE = (httpx.HTTPError, LocalEntryNotFoundError, OfflineModeIsEnabled)


@dataclass(frozen=True)
class PushResult:
    """`commit` is None after a dry run."""

    repo: str
    private: bool
    tag: str
    commit: str | None
    uploaded: tuple[str, ...]
    removed: tuple[str, ...]
    notes: tuple[str, ...]


def push_export(
    folder: Path | str,
    repo: str,
    *,
    public: bool = False,
    drop: Collection[str] = (),
    dry_run: bool = False,
) -> PushResult:
    """Upload the files that the export lists, and remove its configs' stale shards.

    `drop` names other configs to take out of the repository.

    A dry run only reads. The token is the one that `hf auth login` stored, or HF_TOKEN.
    HF_ENDPOINT names another Hub.
    """
    folder = Path(folder)
    if repo.count("/") != 1:
        raise InputError(f"{repo!r} is not OWNER/NAME.", remedy="Name the repository in full.")
    local = read_record(folder)
    sources = [_fresh_source(folder, config) for config in local.configs]
    api = HfApi(library_name="datakit")
    with _explained(repo, api.endpoint), hub_progress():
        remote, notes = _look(api, repo, dry_run=dry_run)
        _refuse_exposure(repo, local, remote, public=public)
        notes += _check_other_configs(folder, local, remote, sources, drop)
        plan = plan_push(folder, local, remote, drop=drop)
        commit = None if dry_run else _commit(api, repo, local, plan, remote, public=public)
    private = remote.private if remote.commit else not public
    if private and public:
        notes.append(
            "The repository was private and stays so, as making it public opens its whole "
            "history. Change that in its settings on the Hub."
        )
    if plan.removals and any(source.withdrawn or source.record.withdrawn for source in sources):
        notes.append(
            "Earlier commits and tags still hold the withdrawn samples. To purge them, delete the "
            "older tags, then squash the history (HfApi.delete_tag, HfApi.super_squash_history)."
        )
    return PushResult(repo, private, plan.tag, commit, (*plan.uploads,), plan.removals, (*notes,))


def _fresh_source(folder: Path, config: Config) -> Source:
    """An export may be older than a withdrawal, so each config is held to its version again."""
    verify_shards(folder, config)
    if (source := find_source(folder, config)) is None:
        raise InputError(
            f"The frozen version behind {config.name} was not found, so it cannot be checked for "
            "withdrawn samples.",
            remedy="Run `datakit export` again on this machine, and push that.",
            file=folder,
        )
    if source.selection != config.selection:
        cause = f"Samples were withdrawn after {config.name} was exported."
        raise CheckFailed(cause, remedy="Run `datakit export` again, then push.", file=folder)
    return source


def _look(api: HfApi, repo: str, *, dry_run: bool) -> tuple[Remote, list[str]]:
    try:
        return read_remote(api, repo), []
    except _UNREACHABLE as error:
        if not dry_run or isinstance(error, HfHubHTTPError):
            raise
        return Remote(), ["The Hub was not reached, so this is the plan for a new repository."]


def _refuse_exposure(repo: str, local: ExportRecord, remote: Remote, *, public: bool) -> None:
    if not remote.private and not public:
        cause = "This repository is public, so anyone could read the upload."
        raise InputError(cause, remedy="Add --public if that is what you want.", file=repo)
    if remote.record and remote.record.key_id not in (None, local.key_id):
        raise InputError(
            "Its ids are pseudonyms under a key that this export did not use.",
            remedy="Export with that key (--key), or push to a new repository.",
            file=repo,
        )


def _check_other_configs(
    folder: Path, local: ExportRecord, remote: Remote, sources: list[Source], drop: Collection[str]
) -> list[str]:
    """Configs that the push leaves in place must not go on serving withdrawn samples."""
    pushed, unchecked = {config.name for config in local.configs}, []
    others = {config.name: config for config in remote.configs if config.name not in pushed}
    if unknown := [name for name in drop if name not in others]:
        raise InputError(
            f"There is no config {listed(unknown)} to drop.",
            remedy=f"The repository's configs outside this export: {listed(others) or 'none'}.",
        )
    for config in (config for name, config in others.items() if name not in drop):
        if (source := find_source(folder, config, near=sources)) is None:
            unchecked.append(config.name)
        elif source.selection != config.selection:
            raise CheckFailed(
                f"The repository's config {config.name} holds samples that were since withdrawn.",
                remedy=f"Export {source.path} too, naming it last, and push again. Or remove the "
                f"config with --drop {config.name}.",
            )
    note = f"Not checked for withdrawals, as their versions are not here: {listed(unchecked)}."
    return [note] if unchecked else []


def _commit(
    api: HfApi, repo: str, local: ExportRecord, plan: Plan, remote: Remote, *, public: bool
) -> str:
    if remote.commit is None:
        # Not `exist_ok`: a repository that we could not read may be public.
        api.create_repo(repo, repo_type="dataset", private=not public)
    operations: list[CommitOperation] = [
        *(CommitOperationAdd(name, content) for name, content in plan.uploads.items()),
        *(CommitOperationDelete(name, is_folder=False) for name in plan.removals),
    ]
    commit = api.create_commit(
        repo,
        operations,
        repo_type="dataset",
        commit_message=f"Publish {local.default}",
        commit_description=f"Export fingerprint: {local.fingerprint}",
        # Fails if someone else pushed since the plan was made.
        parent_commit=remote.commit,
    ).oid
    if remote.tags.get(plan.tag) != commit:
        # The tag moves, or it would go on serving rows that were withdrawn from this version.
        if plan.tag in remote.tags:
            api.delete_tag(repo, tag=plan.tag, repo_type="dataset")
        api.create_tag(repo, tag=plan.tag, revision=commit, repo_type="dataset")
    return commit


@contextmanager
def _explained(repo: str, endpoint: str) -> Iterator[None]:
    again = "A push is safe to repeat."
    try:
        yield
    except HfHubHTTPError as error:
        status = error.response.status_code
        remedy = f"Try again. {again}"
        if status in (401, 403, 404, 409):
            remedy = "Log in with `hf auth login`, with a token that may write to this repository."
        cause = f"The Hub answered {status}: {error.server_message or error.response.reason_phrase}"
        raise InputError(cause, remedy=remedy, file=repo) from error
    except (*_UNREACHABLE, RuntimeError) as error:
        # A failed upload comes as a RuntimeError, with the reason behind it.
        cause = f"The push to {endpoint} failed: {error} {error.__cause__ or ''}".rstrip()
        remedy = f"Check the network, and that HF_HUB_OFFLINE is unset. {again}"
        raise InputError(cause, remedy=remedy, file=repo) from error
    except (ValueError, yaml.YAMLError) as error:
        remedy = "Correct the repository's name, or the front matter of its card."
        raise InputError(str(error), remedy=remedy, file=repo) from error
