"""JUnit XML, the step summary and the terminal, with text that tries not to be text."""

from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from datakit.manifest import write_manifest

pytestmark = pytest.mark.usefixtures("without_great_expectations")

NASTY = [
    "<img src=x onerror=alert(1)>&amp;]]>",
    "[red]a[/red] [link](https://example.invalid) | **b** `c`",
    "a\n::error::b\r\n# c",
    "\x1b[2J\x00\ufffe\u202e",
]


@pytest.fixture
def write(clean, tmp_path):
    def run(name="m.parquet", **changes):
        return write_manifest(clean(**changes), tmp_path / name).file

    return run


def test_several_tables_give_one_object_and_one_junit_file(datakit, write, tmp_path):
    tables = [write("good.parquet"), write("bad.parquet", signer_id={8: "p0"})]
    result = datakit("check", *tables, "--json", "--junit", tmp_path / "out" / "junit.xml")
    assert (result.exit_code, result.json["passed"]) == (1, False)
    assert [report["passed"] for report in result.json["reports"]] == [True, False]
    root = ElementTree.parse(tmp_path / "out" / "junit.xml").getroot()
    assert [suite.get("failures") for suite in root] == ["0", "1"]
    assert int(root.get("tests")) == sum(len(r["findings"]) for r in result.json["reports"])
    assert "'p0' (train 4, test 1)" in root.find(".//failure").text


def test_the_summary_is_added_to_githubs_file(datakit, write, tmp_path, monkeypatch):
    summary = tmp_path / "step_summary"
    summary.write_text("earlier\n")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    assert datakit("check", write(signer_id={8: "p0"})).exit_code == 1
    assert summary.read_text().startswith("earlier\n\n### FAIL")
    assert "| signer_id | yes | 3 | 1 | 1 of 4 |" in summary.read_text()


@pytest.mark.parametrize("text", NASTY)
def test_users_text_stays_text(datakit, write, tmp_path, text):
    table = write(signer_id={0: text, 8: text}, path={0: text}, split=["train"] * 8 + [text] * 4)
    junit, summary = tmp_path / "junit.xml", tmp_path / "summary.md"
    result = datakit("check", table, "--junit", junit, "--summary", summary)

    assert repr(text) in result.stdout
    lines = result.stdout.split("\n")
    assert all(line.isprintable() or "\ufffe" in line for line in lines)
    assert not any(line.lstrip().startswith("::") for line in lines)

    assert repr(text) in ElementTree.parse(junit).find(".//failure").text

    tokens = MarkdownIt("js-default", {"html": True}).parse(summary.read_text())
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} == {"text", "strong_open", "strong_close"}
    assert [child.type for child in inline].count("strong_open") == 1
    assert [token.tag for token in tokens if token.type == "heading_open"] == ["h3"]
    assert repr(text) in "".join(child.content for child in inline)


def test_verbose_lists_the_checks_that_passed(datakit, write):
    assert "Each signer_id stays in one part" not in datakit("check", write()).stdout
    assert "Each signer_id stays in one part" in datakit("check", write(), "--verbose").stdout


@pytest.mark.parametrize("option", ["--junit", "--summary"])
def test_a_report_never_lands_on_a_table(datakit, write, option):
    table, other = write(), write("other.parquet")
    before = table.read_bytes(), other.read_bytes()
    assert datakit("check", table, option, table).exit_code == 2
    assert datakit("check", table, option, other).exit_code == 2
    assert (table.read_bytes(), other.read_bytes()) == before
