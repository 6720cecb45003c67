"""The real huggingface_hub client, against a local server that speaks the Hub's protocol."""

import base64
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import datasets
import huggingface_hub
import pytest
from huggingface_hub import DatasetCard, constants

REPO = "lab/hands"
# Raised inside the client, by its own call to httpx.
pytestmark = pytest.mark.filterwarnings("ignore:Use .content=")


class Hub:
    """One repository. Each route returns a JSON value, a file's bytes or a status."""

    def __init__(self):
        self.private, self.commits, self.tags, self.blobs = None, {}, {}, {}
        self.writes, self.refusing, self.url = [], {}, None

    @property
    def head(self):
        return next(reversed(self.commits))

    @property
    def files(self):
        return self.commits[self.head]

    def add_commit(self, files):
        self.commits[hashlib.sha1(str(len(self.commits)).encode()).hexdigest()] = files

    def answer(self, method, path, body):
        api = f"/api/datasets/{REPO}"
        routes = {
            "POST /api/repos/create": self.create,
            "POST /api/validate-yaml": lambda body: {},
            f"GET {api}(?:/revision/.*)?": self.info,
            f"GET {api}/tree/(.*)": self.tree,
            f"GET {api}/refs": self.refs,
            f"(?:GET|HEAD) /datasets/{REPO}/resolve/(\\w+)/(.*)": self.download,
            f"POST {api}/preupload/main": self.preupload,
            f"POST /datasets/{REPO}.git/info/lfs/objects/batch": self.batch,
            "PUT /blobs/(.*)": self.store,
            f"POST {api}/commit/main": self.commit,
            f"POST {api}/tag/(.*)": self.tag,
            f"DELETE {api}/tag/(.*)": lambda body, name: {"was": self.tags.pop(name)},
        }
        if method not in ("GET", "HEAD"):
            self.writes.append(f"{method} {path}")
        for pattern, route in routes.items():
            if found := re.fullmatch(pattern, f"{method} {path}"):
                return self.refusing.get(route.__name__) or route(body, *found.groups())
        return 404

    def create(self, body):
        if self.commits:
            return 409
        self.private = json.loads(body).get("visibility") == "private"
        self.add_commit({".gitattributes": b"*.parquet filter=lfs"})
        return {"url": f"{self.url}/datasets/{REPO}"}

    def info(self, body):
        return {"id": REPO, "sha": self.head, "private": self.private} if self.commits else 404

    def tree(self, body, commit):
        return [{"type": "file", "path": p, "size": 1, "oid": "0"} for p in self.commits[commit]]

    def refs(self, body):
        tags = [
            {"name": n, "ref": f"refs/tags/{n}", "targetCommit": c} for n, c in self.tags.items()
        ]
        return {"branches": [], "converts": [], "tags": tags}

    def download(self, body, commit, path):
        return self.commits[commit][path]

    def preupload(self, body):
        def entry(path):
            known = self.files.get(path)
            oid = known and hashlib.sha1(b"blob %d\0%b" % (len(known), known)).hexdigest()
            mode = "lfs" if path.endswith(".parquet") else "regular"
            return {"path": path, "uploadMode": mode, "shouldIgnore": False, "oid": oid}

        return {"files": [entry(file["path"]) for file in json.loads(body)["files"]]}

    def batch(self, body):
        return {
            "objects": [
                {**blob, "actions": {"upload": {"href": f"{self.url}/blobs/{blob['oid']}"}}}
                for blob in json.loads(body)["objects"]
            ]
        }

    def store(self, body, oid):
        self.blobs[hashlib.sha256(body).hexdigest()] = body
        return {}

    def commit(self, body):
        files = dict(self.files)
        for line in map(json.loads, body.splitlines()):
            kind, value = line["key"], line["value"]
            if kind == "header" and value.get("parentCommit", self.head) != self.head:
                return 412
            if kind == "file":
                files[value["path"]] = base64.b64decode(value["content"])
            elif kind == "lfsFile":
                files[value["path"]] = self.blobs[value["oid"]]
            elif kind == "deletedFile":
                del files[value["path"]]
        self.add_commit(files)
        return {
            "commitOid": self.head,
            "commitUrl": f"{self.url}/datasets/{REPO}/commit/{self.head}",
        }

    def tag(self, body, commit):
        name = json.loads(body)["tag"]
        return 409 if name in self.tags else {"at": self.tags.setdefault(name, commit)}

    def checkout(self, folder):
        for name, content in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        return str(folder)


class Handler(BaseHTTPRequestHandler):
    def serve(self):
        hub, body = self.server.hub, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = hub.answer(self.command, unquote(urlsplit(self.path).path), body)
        status, answer = (
            (answer, {"error": "Refused"}) if isinstance(answer, int) else (200, answer)
        )
        content = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("ETag", hashlib.sha1(content).hexdigest())
        self.send_header("X-Repo-Commit", hub.head if hub.commits else "")
        if status == 404:
            self.send_header("X-Error-Code", "RepoNotFound")
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else content)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = serve

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.hub = hub = Hub()
        hub.url = f"http://127.0.0.1:{server.server_port}"
        # Both are what HF_ENDPOINT sets when the client is imported.
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, hub.url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
        monkeypatch.setenv("HF_TOKEN", "made-up")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        huggingface_hub.close_session()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield hub
        huggingface_hub.close_session()
        server.shutdown()


@pytest.fixture
def push(project, hub, datakit):
    project.export()
    return lambda *more: datakit("push", project.out, REPO, "--json", *more)


def shards(hub, config):
    return {name for name in hub.files if name.startswith(f"data/{config}/")}


def test_one_private_tagged_commit_of_the_listed_files_alone(project, hub, push, tmp_path):
    (project.out / "consent forms.pdf").write_text("Maryam")
    result = push().json
    assert hub.private is True
    assert len(hub.commits) == 2
    assert hub.tags == {"v1.0": hub.head} == {result["tag"]: result["commit"]}
    assert not [name for name in hub.files if "consent" in name or ".datakit" in name]
    for name in hub.files.keys() - {".gitattributes"}:
        assert hub.files[name] == (project.out / name).read_bytes(), name
    loaded = datasets.load_dataset(hub.checkout(tmp_path / "clone"))
    assert loaded.num_rows == {"train": 18, "test": 12}


def test_pushing_again_changes_nothing(hub, push):
    first = push().json
    assert push().json["commit"] == first["commit"]
    assert len(hub.commits) == 2


def test_a_dry_run_only_reads(hub, push):
    result = push("--dry-run").json
    assert hub.writes == []
    assert result["commit"] is None
    assert sorted(result["uploaded"]) == sorted(push().json["uploaded"])


def test_a_dry_run_works_offline_and_a_push_does_not(push, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert "not reached" in push("--dry-run").json["notes"][0]
    assert push().exit_code == 2


def test_a_public_repository_needs_asking_for_each_time(hub, push):
    assert push("--public").json["private"] is hub.private is False
    hub.writes.clear()
    assert "--public" in push().json["error"]["remedy"]
    assert hub.writes == []


def test_a_private_repository_is_never_opened(hub, push):
    push()
    assert push("--public").json["private"] is hub.private is True


def test_stale_shards_go_and_nothing_else(project, hub, push):
    push()
    before = shards(hub, "signer-v1.0")
    theirs = {"LICENSE": b"x", "data/signer-v1.0/notes.txt": b"x", "extra/train.parquet": b"x"}
    card = DatasetCard(hub.files["README.md"].decode())
    card.data["extra_gated_prompt"] = "Agree first"
    card.data["configs"].append({"config_name": "extra", "data_files": "extra/*"})
    hub.add_commit(hub.files | theirs | {"README.md": str(card).encode()})
    project.withdraw("Maryam")
    project.export()
    result = push().json
    assert len(result["removed"]) == 1
    assert set(result["removed"]) == before - shards(hub, "signer-v1.0")
    assert theirs.items() <= hub.files.items()
    assert hub.tags == {"v1.0": hub.head}
    assert "Earlier commits" in result["notes"][0]
    kept = DatasetCard(hub.files["README.md"].decode()).data
    assert kept["extra_gated_prompt"] == "Agree first"
    assert [config["config_name"] for config in kept["configs"]] == ["signer-v1.0", "extra"]


def test_another_scheme_joins_without_taking_the_default_or_the_tag(project, hub, push, tmp_path):
    first = push().json["commit"]
    project.export("--replace", split="source")
    push()
    assert hub.tags == {"v1.0": first, "source-v1.0": hub.head}
    clone = hub.checkout(tmp_path / "clone")
    assert datasets.load_dataset(clone)["train"].config_name == "signer-v1.0"
    assert sum(datasets.load_dataset(clone, "source-v1.0").num_rows.values()) == 30


def test_an_export_from_before_a_withdrawal_is_refused(project, hub, push):
    project.withdraw("Maryam")
    assert "withdrawn after" in push().stderr
    assert hub.writes == []


def test_a_config_on_the_hub_may_not_keep_withdrawn_samples(project, hub, push):
    push()
    project.withdraw("Maryam")
    project.export("--replace", split="source")
    refused = push()
    assert refused.exit_code == 1
    assert "--drop signer-v1.0" in refused.stderr
    assert push("--drop", "source-v1.0").exit_code == 2
    assert len(hub.commits) == 2
    assert push("--drop", "signer-v1.0").exit_code == 0
    assert not shards(hub, "signer-v1.0")
    assert hub.files["README.md"] == (project.out / "README.md").read_bytes()


def test_an_edited_shard_is_refused(project, hub, push):
    next(project.out.rglob("test-*.parquet")).write_bytes(b"other")
    assert push().exit_code == 1
    assert hub.writes == []


def test_real_ids_do_not_replace_pseudonyms(project, hub, push):
    push()
    project.export("--real-ids")
    assert "pseudonyms" in push().stderr
    assert len(hub.commits) == 2


@pytest.mark.parametrize(
    ("route", "status"), [("create", 401), ("store", 403), ("commit", 412), ("tag", 500)]
)
def test_a_failure_is_explained_and_the_next_push_finishes(hub, push, route, status):
    hub.refusing[route] = status
    assert push().exit_code == 2
    hub.refusing.clear()
    assert push().exit_code == 0
    assert len(hub.commits) == 2
    assert hub.tags == {"v1.0": hub.head}


def test_a_push_is_quiet_in_a_pipe(push):
    assert push().stderr == ""


@pytest.mark.parametrize(
    ("fields", "exit_code"), [("tags: mine\nconfigs:", 0), ("configs: [{data_files: x}]", 2)]
)
def test_a_card_that_was_written_by_hand_is_merged_or_explained(hub, push, fields, exit_code):
    push()
    hub.add_commit(hub.files | {"README.md": f"---\n{fields}\n---\nText".encode()})
    assert push().exit_code == exit_code
    assert (b"- mine\n" in hub.files["README.md"]) == (exit_code == 0)


def test_a_card_without_its_front_matter_is_not_pushed(project, hub, push):
    (project.out / "README.md").write_text("# My own words\n")
    assert "front matter" in push().json["error"]["cause"]
    assert hub.writes == []
