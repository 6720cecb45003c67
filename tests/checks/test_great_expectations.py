"""Users' own expectations, exported suites, and how Great Expectations is run."""

import json
import os
import socket
import subprocess
import sys
import uuid

import great_expectations as gx
import pandas as pd
import pytest
from great_expectations.data_context.data_context.context_factory import project_manager
from pydantic import ValidationError

from datakit.checks import CheckSettings, check_manifest
from datakit.errors import InputError
from datakit.manifest import write_manifest
from datakit.runtime.files import write_text


def expecting(kind, *, splits=(), severity="critical", **kwargs):
    own = {"type": f"expect_{kind}", "kwargs": kwargs, "splits": splits, "severity": severity}
    return CheckSettings(expectations=[own])


def test_an_own_expectation_decides_the_verdict_and_names_rows(clean):
    manifest = clean(width=[28] * 11 + [9])
    wide = {"column": "width", "min_value": 28}
    report = check_manifest(manifest, settings=expecting("column_values_to_be_between", **wide))
    (finding,) = report.failures
    assert finding.names == ("9",) and finding.examples[0].samples[0].sample_id == "s11"
    in_train = expecting("column_values_to_be_between", splits=["train"], **wide)
    assert check_manifest(manifest, settings=in_train).passed
    mild = expecting("column_values_to_be_between", severity="warning", **wide)
    report = check_manifest(manifest, settings=mild, engine="polars")
    assert report.passed and len(report.warnings) == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (expecting("table_row_count_to_be_between", splits=["test"], min_value=5), "found 4"),
        (expecting("column_mean_to_be_between", column="frames", min_value=30), "found 10"),
        (expecting("column_values_to_be_between", column="frames", max_value=9), "12 rows"),
        (expecting("column_values_to_be_unique", column="gone"), '"gone" in BatchData does not'),
        (expecting("column_to_exist", column="gone"), "Not met"),
        (expecting("column_values_to_be_between", column="label", min_value=1), "could not run"),
        (expecting("column_values_to_be_in_set", column="phash", value_set=["0"]), "No row has"),
        (expecting("column_values_to_not_be_null", splits=["dev"], column="label"), "parts are"),
    ],
)
def test_an_own_expectation_never_passes_without_looking(clean, settings, message):
    (finding,) = check_manifest(clean(frames=["10"] * 12), settings=settings).failures
    assert message in finding.message


def test_text_that_holds_numbers_is_compared_as_numbers_only_against_numbers(clean):
    manifest = clean(take=["07", "10"] * 6)
    for values in ([7, 10], ["07", "10"]):
        settings = expecting("column_values_to_be_in_set", column="take", value_set=values)
        assert check_manifest(manifest, settings=settings).passed


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (
            expecting("column_values_to_be_uniqe", column="label"),
            "expect_column_values_to_be_unique",
        ),
        (expecting("column_values_to_be_unique", colum="label"), "colum"),
        (expecting("column_values_to_be_between", column="width"), "wrong arguments"),
    ],
)
def test_a_mistyped_expectation_is_an_error_and_is_never_dropped(clean, settings, cause):
    with pytest.raises(InputError, match=cause):
        check_manifest(clean(), settings=settings)


def test_queries_and_parameters_are_refused():
    with pytest.raises(ValidationError, match="PARAMETER"):
        expecting("table_row_count_to_equal", value={"$PARAMETER": "rows"})
    with pytest.raises(ValidationError, match="splits"):
        expecting("column_values_to_be_unique", column="label", row_condition="width > 1")


def run_suite(file, table):
    context = gx.get_context(mode="ephemeral")
    suite = context.suites.add(gx.ExpectationSuite(**json.loads(file.read_text())))
    batch = context.data_sources.pandas_default.read_dataframe(table)
    return batch.validate(suite).success


def test_exported_suites_give_the_same_verdict_in_another_project(datakit, clean, tmp_path):
    manifest = write_manifest(clean(signer_id={8: "p0"}), tmp_path / "m.parquet").file
    for out in ("first", "second"):
        assert datakit("check", manifest, "--export-suites", tmp_path / out).exit_code == 1
    suites = {file.stem: file for file in (tmp_path / "first").glob("*.json")}
    failing = [
        name
        for name, file in suites.items()
        if not run_suite(file, pd.read_parquet(file.with_suffix(".parquet")))
    ]
    assert failing == ["signer_id-by-split"]
    for file in (tmp_path / "first").iterdir():
        assert file.read_bytes() == (tmp_path / "second" / file.name).read_bytes()

    sound = clean().samples.to_pandas()
    assert run_suite(suites["rows"], sound)
    assert not run_suite(suites["rows"], sound.assign(label="C"))
    pairs = sound[["signer_id", "split"]].drop_duplicates()
    assert run_suite(suites["signer_id-by-split"], pairs)


def test_an_export_replaces_no_file_that_it_did_not_write(datakit, clean, tmp_path):
    manifest = write_manifest(clean(), tmp_path / "m.parquet").file
    mine = tmp_path / "out" / "labels.parquet"
    mine.parent.mkdir()
    mine.write_text("mine")
    assert datakit("check", manifest, "--export-suites", mine.parent).exit_code == 2
    assert mine.read_text() == "mine"
    for _ in range(2):
        assert datakit("check", manifest, "--export-suites", tmp_path / "new").exit_code == 0


def test_the_callers_own_context_stays_current(clean):
    context = gx.get_context(mode="ephemeral")
    check_manifest(clean())
    assert project_manager.get_current_project() is context


WATCHED = """
import sys

def refuse_network(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        print(event, arguments)
        raise RuntimeError(event)

sys.addaudithook(refuse_network)
from datakit import checks
from datakit.manifest.storage import read_manifest

assert checks.check_manifest(read_manifest(sys.argv[1]), engine="polars").passed
assert "great_expectations" not in sys.modules
assert checks.check(sys.argv[1]).passed
assert "great_expectations" in sys.modules
"""


def test_it_loads_only_when_used_and_is_offline_and_silent(clean, tmp_path):
    manifest = write_manifest(clean(), tmp_path / "m.parquet").file
    gx.get_context(mode="file", project_root_dir=tmp_path).enable_analytics(True)
    with socket.create_server(("127.0.0.1", 0)) as cloud:
        account = {
            "base_url": f"http://127.0.0.1:{cloud.getsockname()[1]}",
            "organization_id": str(uuid.UUID(int=1)),
            "access_token": "made-up",
        }
        lines = ["[ge_cloud_config]", *(f"{name} = {value}" for name, value in account.items())]
        write_text(tmp_path / ".great_expectations/great_expectations.conf", "\n".join(lines))
        variables = {f"GX_CLOUD_{name.upper()}": value for name, value in account.items()}
        variables |= {"GX_ANALYTICS_ENABLED": "true", "HOME": str(tmp_path)}
        command, files = [sys.executable, "-c", WATCHED, manifest], set(tmp_path.rglob("*"))
        result = subprocess.run(
            command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True
        )
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    assert set(tmp_path.rglob("*")) == files


FOLDS = ["fold0"] * 4 + ["fold1"] * 8


@pytest.mark.parametrize(
    ("splits", "missed"),
    [
        (["test"], ["in fold0, as test"]),
        (["train"], ["without fold1, as train"]),
        (["train", "test"], []),
    ],
)
def test_under_folds_test_is_each_fold_and_train_the_others(clean, splits, missed):
    kind = "column_unique_value_count_to_be_between"
    settings = expecting(kind, splits=splits, column="signer_id", min_value=2)
    failures = check_manifest(clean(split=FOLDS), settings=settings).failures
    assert [(f.title.partition(") ")[2], f.message) for f in failures] == [
        (where, "Not met: found 1.") for where in missed
    ]


def test_a_folds_derivatives_do_not_count_as_test_rows(clean):
    manifest = clean(split=FOLDS, media_root={0: "derived"}, parent_id={0: "s02"})
    settings = expecting("table_row_count_to_be_between", splits=["test"], min_value=4)
    assert [f.message for f in check_manifest(manifest, settings=settings).failures] == [
        "Not met: found 3."
    ]


def test_strict_fails_on_a_warning(clean, datakit, tmp_path, without_great_expectations):
    table = tmp_path / "table.csv"
    clean(label={0: "a", 8: "a"}).samples.select("label", "signer_id", "split").write_csv(table)
    assert datakit("check", table).exit_code == 0
    strict = datakit("check", table, "--strict")
    assert strict.exit_code == 1 and "which `strict` makes a failure" in strict.stdout
    (tmp_path / "dvc.yaml").touch()
    (tmp_path / "params.yaml").write_text("check: {strict: true}")
    assert datakit("check", table).exit_code == 1
    assert datakit("check", table, "--no-strict").exit_code == 0


def test_data_docs_show_the_verdict_and_keep_text_as_text(datakit, tmp_path):
    table, site, key = tmp_path / "table.csv", tmp_path / "site", "<u>who"
    table.write_text(f"{key},split\n<u>$ann,train\n<u>$ann,test\nbob,test\n")
    outcome = datakit("check", table, "--by", key, "--data-docs", site)
    assert outcome.exit_code == 1 and str(site / "index.html") in outcome.stdout
    [page] = (file.read_text(encoding="utf-8") for file in site.glob("validations/**/*.html"))
    assert "Failed" in page and "In more than one part: 1 group, 2 rows." in page
    assert not any("<u>" in file.read_text(encoding="utf-8") for file in site.rglob("*.html"))
    (site / "datakit-data-docs").unlink()
    assert datakit("check", table, "--by", key, "--data-docs", site).exit_code == 2
