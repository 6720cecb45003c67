import hashlib
import subprocess

import numpy as np
import polars as pl
import pytest

from datakit.manifest import Manifest


@pytest.fixture(scope="session")
def takes():
    """Rows in which each of some signers shows each label a few times."""

    def make(signers, labels="ABC", repeats=2, first=0):
        rows = [
            {"sample_id": f"{signer}-{label}{take}", "label": label, "signer_id": str(signer)}
            for signer in (range(signers) if isinstance(signers, int) else signers)
            for label in labels
            for take in range(first, first + repeats)
        ]
        digests = [hashlib.sha256(row["sample_id"].encode()).hexdigest() for row in rows]
        return pl.DataFrame(rows).with_columns(sha256=pl.Series(digests))

    return make


@pytest.fixture(scope="session")
def edited():
    """The rows, with other values in those of one id (by default, of one sample)."""

    def edit(rows, value, *, key="sample_id", **cells):
        chosen = pl.col(key) == value
        return rows.with_columns(
            pl.when(chosen).then(pl.lit(new)).otherwise(name if name in rows else None).alias(name)
            for name, new in cells.items()
        )

    return edit


@pytest.fixture(scope="session")
def splits_of():
    """Each id's splits, as a set without the samples that were set aside."""

    def collect(table, key="signer_id"):
        samples = table.samples if isinstance(table, Manifest) else table
        groups = samples.drop_nulls(["split", key]).group_by(key).agg("split")
        return {name: set(names) for name, names in groups.iter_rows()}

    return collect


@pytest.fixture(scope="session")
def crossed():
    """Every signer reads every sentence."""

    def make(signers, sentences):
        signer, sentence = np.divmod(np.arange(signers * sentences), sentences)
        rows = pl.DataFrame({"signer_id": signer, "sentence": sentence}).cast(pl.String)
        return rows.with_columns(sample_id=pl.concat_str("signer_id", "sentence", separator="/"))

    return make


@pytest.fixture
def git(tmp_path):
    """Run git in a new repository in `tmp_path`, whose first branch is `main`."""

    def run(*arguments, check=True):
        person = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        quiet = ["-c", "commit.gpgsign=false", "-c", "core.editor=true"]
        command = ["git", *person, *quiet, *arguments]
        return subprocess.run(command, cwd=tmp_path, check=check, capture_output=True, text=True)

    run("init", "-b", "main")
    return run
