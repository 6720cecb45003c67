"""The third walkthrough needs a stand-in Hub, so it is in tests/publish/hub."""

from pathlib import Path

import polars as pl

from datakit import open_manifest


def test_audit_a_download(follow):
    list(follow("audit-a-download.md"))
    exported = pl.read_csv("dataset/samples.csv")
    assert len(list(Path("dataset").glob("*/*/*.png"))) == exported.height > 1000
    assert exported.select("signer_id", "split").unique()["signer_id"].is_unique().all()


def test_gate_a_pull_request(follow):
    sizes = [
        open_manifest("splits/signer/v1.0.parquet").samples.height
        for line in follow("gate-a-pull-request.md")
        if line.startswith("datakit split")
    ]
    assert sizes == [6, 6, 7]
