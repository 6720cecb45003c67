"""Datasets behind a URL. S3 is in tests/scale, beside its server."""

import errno
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import aiohttp
import polars as pl
import pytest
from fsspec.implementations.http import HTTPFileSystem

from datakit.errors import Unreachable
from datakit.manifest import Manifest, write_manifest
from datakit.manifest.model import ManifestInfo
from datakit.manifest.storage import read_manifest
from datakit.media.stores import open_store
from datakit.runtime.paths import as_path

TABLE = b"path,label\na.png,cat\nb.png,dog\n"
INFO = ManifestInfo(media={"raw": {"id": "a"}})
SIGNED = "?token=secret%2Fa%3D&from=s3://bucket/./a/"


class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        name, _, query = self.path.partition("?")
        body = b"<!DOCTYPE html>Sign in" if name == "/page.zip" else TABLE
        self.send_response(200 if f"?{query}" == SIGNED else 403)
        self.send_header("Content-Length", str(len(body) + (name == "/cut.csv")))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def site(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
    monkeypatch.setenv("no_proxy", "*")
    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://me:secret@127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_signed_link_is_sent_as_typed_and_kept_out_of_the_manifest(site, datakit, tmp_path):
    outcome = datakit("ingest", f"{site}/t.csv{SIGNED}", "--out", tmp_path / "m.parquet", "--json")
    assert outcome.exit_code == 0, outcome.stderr
    assert "secret" not in outcome.stdout
    assert not any(b"secret" in f.read_bytes() for f in tmp_path.rglob("*") if f.is_file())


def test_a_signed_link_is_remembered_outside_the_output_folder(site, tmp_path):
    url = as_path(f"{site}/a.zip{SIGNED}")
    manifest = Manifest(pl.DataFrame({"sample_id": ["a"]}), info=INFO, places={"raw": (url,)})
    write_manifest(manifest, tmp_path / "m.parquet")
    assert read_manifest(tmp_path / "m.parquet").places == {"raw": (url,)}
    assert not any(b"secret" in f.read_bytes() for f in tmp_path.rglob("*") if f.is_file())


@pytest.mark.parametrize(
    ("file", "options", "said"),
    [
        ("t.csv?token=secret", [], "403"),
        (f"cut.csv{SIGNED}", [], "not completed"),
        (f"page.zip{SIGNED}", [], "a web page"),
        (f"t.csv{SIGNED}", ["--labels", "cat"], "dog"),
    ],
)
def test_a_failure_gives_its_cause_and_no_secret(site, datakit, tmp_path, file, options, said):
    out = tmp_path / "m.parquet"
    outcome = datakit("ingest", f"{site}/{file}", "--out", out, "--json", *options)
    assert outcome.exit_code == 2 and said in outcome.stderr
    assert "secret" not in outcome.stderr + outcome.stdout


def test_a_download_may_outlast_the_clients_own_time_limit(site, monkeypatch):
    monkeypatch.setattr(aiohttp.client, "DEFAULT_TIMEOUT", aiohttp.ClientTimeout(total=1e-9))
    HTTPFileSystem.clear_instance_cache()
    assert open_store(as_path(f"{site}/t.csv{SIGNED}")).read("t.csv") == TABLE


def test_a_folder_that_cannot_be_listed_does_not_pass_for_an_empty_one(pack, monkeypatch):
    folder, scan = pack("data", {"train/a.png": b"a", "test/b.png": b"b"}), os.scandir
    (folder / "empty").mkdir()
    assert open_store(Path(folder.as_uri())).names == ("test/b.png", "train/a.png")

    def guarded(path):
        if str(path).endswith("train"):
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return scan(path)

    monkeypatch.setattr(os, "scandir", guarded)
    with pytest.raises(Unreachable, match=r"Permission denied.*train"):
        open_store(Path(folder.as_uri()))
