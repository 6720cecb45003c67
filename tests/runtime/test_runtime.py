import os
import re
import time

import polars as pl
import pytest
from pydantic import Field, ValidationError

from datakit import InputError
from datakit.runtime import parallel
from datakit.runtime.files import atomic_folder, atomic_path
from datakit.runtime.outputs import refuse_overwrite
from datakit.runtime.parallel import map_batches
from datakit.runtime.parsing import read_yaml
from datakit.runtime.settings import Settings, describe_invalid
from datakit.runtime.spreadsheets import write_csv
from datakit.runtime.text import markdown_text, printable


def test_a_failed_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("old")
    with pytest.raises(RuntimeError), atomic_path(path) as draft:
        draft.write_text("half")
        raise RuntimeError
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("a.txt", "old")]


def test_a_replaced_folder_keeps_nothing_stale(tmp_path):
    for name in ("old", "new"):
        with atomic_folder(tmp_path / "out") as folder:
            (folder / name).touch()
    assert [file.name for file in tmp_path.rglob("*")] == ["out", "new"]


@pytest.mark.parametrize("out", ["raw", "raw/inner", ".", "link/inner"])
def test_an_output_may_not_overlap_an_input(tmp_path, out):
    (tmp_path / "raw").mkdir()
    (tmp_path / "link").symlink_to("raw")
    with pytest.raises(InputError, match="overlaps the input"):
        refuse_overwrite(tmp_path / out, tmp_path / "raw")


@pytest.mark.parametrize(("jobs", "pooled"), [("1", False), ("2", True)])
def test_long_work_moves_to_the_pool_and_keeps_its_order(monkeypatch, jobs, pooled):
    monkeypatch.setenv("DATAKIT_JOBS", jobs)
    monkeypatch.setattr(parallel, "_SECONDS_WORTH_A_POOL", -1)

    def work(number):
        time.sleep(0.001 * (number % 3))
        return number, os.getpid()

    numbers, processes = zip(*map_batches(work, range(40), description=""), strict=True)
    assert numbers == tuple(range(40))
    assert (set(processes) != {os.getpid()}) == pooled


def test_the_pool_raises_the_error_of_the_earliest_batch(monkeypatch):
    monkeypatch.setenv("DATAKIT_JOBS", "2")
    monkeypatch.setattr(parallel, "_SECONDS_WORTH_A_POOL", -1)
    here = []

    def work(number):
        here.append(number)
        if number > 1:
            raise ValueError(f"batch {number}")

    with pytest.raises(ValueError, match="batch 2"):
        list(map_batches(work, range(8), description=""))
    assert 2 not in here


def test_text_stays_text(tmp_path):
    assert markdown_text("<b>|[a](b)\n_x_ user_3") == r"\<b\>\|\[a\](b) \_x\_ user_3"
    assert printable("\x1b[31m") == r"\x1b[31m"


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["=1+1", "-1", "@A"])])
def test_no_cell_of_a_csv_is_a_formula(tmp_path, dtype):
    write_csv(tmp_path / "a.csv", pl.Series("label", ["=1+1", "-1", "@A"], dtype).to_frame())
    assert (tmp_path / "a.csv").read_text().split() == ["label", "'=1+1", "-1", "'@A"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_keeps_letters_as_text_in_any_unicode_encoding(tmp_path, encoding):
    (tmp_path / "p.yaml").write_bytes("labels: [N, Y, no, Я]\r\n".encode(encoding))
    assert read_yaml(tmp_path / "p.yaml") == {"labels": ["N", "Y", "no", "Я"]}


def test_a_bad_item_is_not_also_reported_as_a_missing_one():
    class Limits(Settings):
        limits: tuple[float, ...] = Field(min_length=1)

    for given, said in ((["x"], r"limits\.0: [^;]*"), ([], "limits: .* at least 1 item.*")):
        with pytest.raises(ValidationError) as caught:
            Limits(limits=given)
        assert re.fullmatch(said, describe_invalid(caught.value))
