"""A real Dask scheduler, two worker processes and an S3 server, all on loopback."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from unittest import mock

import pytest

from datakit import ingest, lineage, media
from datakit.errors import Unreachable
from datakit.manifest.fingerprints import fingerprint
from datakit.manifest.storage import read_manifest
from datakit.media import describing, remote
from datakit.media.remote import RemoteFile
from datakit.media.stores import open_store
from datakit.runtime import cluster
from datakit.runtime.parallel import job_count, map_batches

HOST = "127.0.0.1"
ON_LOOPBACK = [sys.executable, Path(__file__).with_name("loopback.py")]


def free_port():
    with socket.create_server((HOST, 0)) as server:
        return server.getsockname()[1]


def wait_until(is_ready):
    deadline = time.monotonic() + 180
    while not is_ready():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


@contextmanager
def running(*arguments, cwd):
    with (cwd / f"{arguments[0]}.log").open("ab") as log:
        command = [*ON_LOOPBACK, *map(str, arguments)]
        with subprocess.Popen(command, stdout=log, stderr=log, cwd=cwd) as process:
            try:
                yield process
            finally:
                process.kill()


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    """Made-up keys, and no other place to look for any: no file and no metadata service."""
    folder, port = tmp_path_factory.mktemp("s3"), free_port()
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.upper().startswith(("AWS_", "FSSPEC_")) and "PROXY" not in name.upper()
    }
    environment |= {
        "AWS_ENDPOINT_URL": f"http://{HOST}:{port}",
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "BOTO_CONFIG": os.devnull,
        "FSSPEC_CONFIG_DIR": str(folder),
    }
    with (
        mock.patch.dict(os.environ, environment, clear=True),
        running("moto.server", "--host", HOST, "--port", port, cwd=folder),
    ):
        import s3fs

        wait_until(partial(is_listening, port))
        store = s3fs.S3FileSystem(use_listings_cache=False)
        store.mkdir("bucket")
        yield store
        s3fs.S3FileSystem.clear_instance_cache()


@pytest.fixture(scope="module")
def dataset(s3, draw, tmp_path_factory):
    """A folder, and its copy at s3://bucket/signs."""
    folder = draw(tmp_path_factory.mktemp("local") / "signs", range(30))
    (folder / "a" / "broken.png").write_bytes(b"no image")
    (folder / "a" / "0.png").rename(folder / "a" / "é [1]*?.png")
    for file in folder.rglob("*.png"):
        s3.pipe_file(f"bucket/signs/{file.relative_to(folder).as_posix()}", file.read_bytes())
    return folder


@pytest.fixture(scope="module")
def scheduler(s3, tmp_path_factory):
    """Its address, and its workers by process id."""
    folder, port = tmp_path_factory.mktemp("dask"), free_port()
    address = f"tcp://{HOST}:{port}"
    local = ("--host", HOST, "--no-dashboard", "--dashboard-address", f"{HOST}:0")
    worker = ("dask", "worker", address, "--nthreads", 1, "--no-nanny", *local)
    with ExitStack() as stack:
        stack.enter_context(running("dask", "scheduler", "--port", port, *local, cwd=folder))
        workers = [stack.enter_context(running(*worker, cwd=folder)) for _ in range(2)]
        wait_until(partial(is_listening, port))
        client = stack.enter_context(cluster._client(address))
        client.wait_for_workers(2, timeout=180)
        yield address, {process.pid: process for process in workers}


def same(first, second):
    return fingerprint(first.samples, "") == fingerprint(second.samples, "") and (
        first.record(ingest.IngestRecord) == second.record(ingest.IngestRecord)
    )


def test_a_bucket_reads_as_its_folder_does_and_later_stages_find_it(dataset, ingested, tmp_path):
    local = ingested(dataset, tmp_path / "local" / "m.parquet")
    remote = ingested("s3://bucket/signs/", tmp_path / "remote" / "m.parquet")
    assert len(remote) == 30 and same(local, remote)
    assert (media.load_pixels(remote, 8) == media.load_pixels(local, 8)).all()
    assert b"bucket" not in remote.file.read_bytes()


def test_only_changed_objects_are_downloaded_again(s3, draw, ingested, tmp_path, monkeypatch):
    folder, out = draw(tmp_path / "grown", range(3, 7), suffix="bmp"), tmp_path / "o" / "m.parquet"
    s3.put(str(folder), "bucket/grown", recursive=True)
    ingested("s3://bucket/grown", out)
    changed = folder / "a" / "3.bmp"
    changed.write_bytes(changed.read_bytes()[:-64] + bytes(64))
    s3.pipe_file("bucket/grown/a/3.bmp", changed.read_bytes())
    asked, request = [], RemoteFile.read_at
    monkeypatch.setattr(
        RemoteFile, "read_at", lambda file, *span: asked.append(file.path) or request(file, *span)
    )
    assert same(ingested("s3://bucket/grown", out), ingested(folder, tmp_path / "f" / "m.parquet"))
    # Once to see whether it is a mask, and once to describe it.
    assert asked == ["bucket/grown/a/3.bmp"] * 2


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_at_a_url(s3, dataset, ingested, tmp_path, kind):
    archive = Path(shutil.make_archive(tmp_path / "served" / "signs", kind, dataset))
    local = ingested(archive, tmp_path / "local" / "m.parquet")
    s3.pipe_file(f"bucket/{kind}/{archive.name}", archive.read_bytes())
    handler = partial(SimpleHTTPRequestHandler, directory=archive.parent)
    with ThreadingHTTPServer((HOST, 0), handler) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        web = f"http://{HOST}:{server.server_port}/{archive.name}?signature=1"
        try:
            for url in (web, f"s3://bucket/{kind}/{archive.name}", f"s3://bucket/{kind}"):
                read = ingested(url, tmp_path / "remote" / "m.parquet")
                assert read.samples.equals(local.samples), url
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("url", "said"), [("s3://bucket/absent", "Nothing is there"), ("nosuch://a/b", "not known")]
)
def test_a_wrong_url_is_explained(s3, datakit, tmp_path, url, said):
    outcome = datakit("ingest", url, "--out", tmp_path / "m.parquet")
    assert outcome.exit_code == 2 and url in outcome.stderr and said in outcome.stderr


def test_a_store_that_fails_midway_loses_no_file_silently(dataset, datakit, tmp_path):
    store, _ = remote._locate("s3://bucket/signs")
    with mock.patch.object(store, "cat_file", side_effect=PermissionError("expired")):
        outcome = datakit("ingest", "s3://bucket/signs", "--out", tmp_path / "m.parquet")
    assert outcome.exit_code == 2 and "expired" in outcome.stderr
    assert not (tmp_path / "m.parquet").exists()


@pytest.mark.parametrize("content", [b"two", b"", None])
def test_an_object_that_changes_after_the_listing_stops_the_run(s3, content):
    s3.pipe({"bucket/changing/a.png": b"one", "bucket/changing/empty.png": b""})
    s3.call_s3("put_object", Bucket="bucket", Key="changing/folder/")
    store = open_store(Path("s3://bucket/changing"))
    assert {name: store.read(name) for name in store.names} == {"a.png": b"one", "empty.png": b""}
    if content is None:
        s3.rm_file("bucket/changing/a.png")
    else:
        s3.pipe_file("bucket/changing/a.png", content)
    with pytest.raises(Unreachable, match=r"changing/a\.png"):
        store.read("a.png")


def test_batches_run_on_both_workers_in_order_and_on_one_core(scheduler, monkeypatch):
    address, workers = scheduler
    monkeypatch.setenv("DATAKIT_SCHEDULER", address)

    def work(number):
        time.sleep(0.02)
        return number, os.getpid(), job_count()

    numbers, processes, jobs = zip(*map_batches(work, range(30), description=""), strict=True)
    assert (numbers, set(processes), set(jobs)) == (tuple(range(30)), set(workers), {1})


def test_a_worker_with_other_code_is_refused(scheduler, monkeypatch):
    monkeypatch.setenv("DATAKIT_SCHEDULER", scheduler[0])
    monkeypatch.setattr(cluster, "code_version", lambda *modules: f"of process {os.getpid()}")
    with pytest.raises(Unreachable, match="another version"):
        list(map_batches(abs, [1], description=""))


def test_the_command_on_a_cluster_gives_the_local_manifest(dataset, scheduler, ingested, tmp_path):
    out = tmp_path / "cluster" / "m.parquet"
    command = ["datakit", "--scheduler", scheduler[0], "ingest", "s3://bucket/signs"]
    done = subprocess.run([*ON_LOOPBACK, *command, "--out", out, "--json"], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert json.loads(done.stdout)["samples"] == 30
    assert same(read_manifest(out), ingested(dataset, tmp_path / "local" / "m.parquet"))


def test_link_aligns_and_describes_on_the_workers(scheduler, draw, tmp_path, monkeypatch):
    manifest = ingest.read_dataset(draw(tmp_path, range(45), side=64))
    local, sent, send = lineage.link(manifest), set(), cluster.on_cluster

    def refused(*arguments):
        raise AssertionError("Scenes were described on this machine.")

    def spy(address, function, batches):
        sent.update(
            getattr(getattr(work, "func", work), "__name__", None) for work in function.args
        )
        return send(address, function, batches)

    monkeypatch.setenv("DATAKIT_SCHEDULER", scheduler[0])
    monkeypatch.setattr(cluster, "on_cluster", spy)
    monkeypatch.setattr("datakit.lineage.images.workers._SLICES_IN_A_TASK", 1)
    monkeypatch.setattr("datakit.scenes.descriptors.describe", refused)
    spread = lineage.link(manifest)
    assert sent >= {"_aligned", "_packed_keypoints"}
    assert spread.manifest.samples.equals(local.manifest.samples)
    assert len(local.links) >= 9 and spread.links.equals(local.links)


def test_a_worker_that_is_killed_midway_changes_nothing(dataset, scheduler, tmp_path, monkeypatch):
    address, workers = scheduler
    local = ingest.read_dataset(dataset)
    describe, marker = describing._describe_members, tmp_path / "killed"

    def dying(extracts, members):
        if members[0].path.endswith("/b/15.png") and not marker.exists():
            marker.write_text(str(os.getpid()))
            os.kill(os.getpid(), 9)
        return describe(extracts, members)

    monkeypatch.setenv("DATAKIT_SCHEDULER", address)
    monkeypatch.setattr(describing, "_BATCH_FILES", 1)
    monkeypatch.setattr(describing, "_describe_members", dying)
    assert same(ingest.read_dataset("s3://bucket/signs"), local)
    assert workers[int(marker.read_text())].wait() == -9
