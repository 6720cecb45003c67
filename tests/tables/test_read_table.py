import bz2
import csv
import gzip
import io
import json
import lzma
import struct
import subprocess
import sys
import zipfile
from functools import reduce
from xml.sax.saxutils import escape

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from datakit.errors import InputError
from datakit.tables import streams
from datakit.tables.columns import find_column
from datakit.tables.reading import is_table, read_json, read_table, read_text

HEADER = ["path", "label", "signer"]
ROWS = [("a/1.png", "NA", "007"), ("b/2.png", "null", None), ("в/3.png", "1.10", "7")]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
CLEAN = "path,label,signer\na/1.png,NA,007\nb/2.png,null,\nв/3.png,1.10,7\n"
FIRST, *BODY = CLEAN.splitlines(keepends=True)


def workbook(**sheets):
    """The smallest .xlsx that holds these sheets of text, numbers and XML as bytes."""
    schemas = "http://schemas.openxmlformats.org"
    main, links = (
        f"{schemas}/spreadsheetml/2006/main",
        f"{schemas}/officeDocument/2006/relationships",
    )

    def cell(value):
        if isinstance(value, bytes):
            return value.decode()
        if isinstance(value, str):
            return f'<c t="inlineStr"><is><t>{escape(value)}</t></is></c>'
        return "<c/>" if value is None else f"<c><v>{value}</v></c>"

    def relations(*parts):
        items = "".join(
            f'<Relationship Id="r{n}" Type="{links}/{kind}" Target="{to}"/>'
            for n, (kind, to) in enumerate(parts)
        )
        return (
            f'<Relationships xmlns="{schemas}/package/2006/relationships">{items}</Relationships>'
        )

    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as book:
        names = "".join(
            f'<sheet name="{t}" sheetId="{n + 1}" r:id="r{n}"/>' for n, t in enumerate(sheets)
        )
        book.writestr("_rels/.rels", relations(("officeDocument", "xl/workbook.xml")))
        book.writestr(
            "xl/workbook.xml",
            f'<workbook xmlns="{main}" xmlns:r="{links}"><sheets>{names}</sheets></workbook>',
        )
        book.writestr(
            "xl/_rels/workbook.xml.rels",
            relations(*(("worksheet", f"worksheets/{t}.xml") for t in sheets)),
        )
        for title, rows in sheets.items():
            body = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
            book.writestr(
                f"xl/worksheets/{title}.xml",
                f'<worksheet xmlns="{main}"><sheetData>{body}</sheetData></worksheet>',
            )
    return data.getvalue()


def quoted():
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows([HEADER, *ROWS])
    return text.getvalue()


SAVED = {
    "clean.csv": CLEAN,
    "tabs.csv": CLEAN.replace(",", "\t"),
    "semicolons.csv": CLEAN.replace(",", ";"),
    "pipes.csv": CLEAN.replace(",", "|"),
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "no-last-newline.csv": CLEAN.strip(),
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "utf16.csv": CLEAN.replace(",", "\t").encode("utf-16"),
    "quoted.csv": quoted(),
    "spaces.csv": CLEAN.replace(",", " , "),
    "spaces-and-quotes.csv": quoted().replace(",", ", "),
    "fenced.csv": f"```csv\n{CLEAN}```\n".replace("\n", "\r\n"),
    "blank-rows.csv": "\n\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "title.csv": "My hands\n" + CLEAN,
    "title-with-comma.csv": "Hands, second try\n\n" + CLEAN,
    "padded-title.csv": "My hands,,\nExported:,2024-01-02,\n,,\n" + CLEAN,
    "title-and-semicolons.csv": "Hands, 2024, final\n" + CLEAN.replace(",", ";"),
    "comments.csv": "# made by hand, in May, by me, at home\n# second line\n" + CLEAN,
    "excel-hint.csv": "sep=;\n" + CLEAN.replace(",", ";"),
    "trailing-commas.csv": FIRST + "".join(BODY).replace("\n", ",,\n"),
    "empty-columns.csv": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "short-row.csv": CLEAN.replace("null,", "null"),
    "total.csv": CLEAN + "\nTotal,,3\n",
    "groups.csv": "File,,Person\n" + CLEAN,
    "joined.csv": FIRST + BODY[0] + FIRST + BODY[1] + BODY[2],
    "a.csv.gz": gzip.compress(CLEAN.encode()),
    "a.csv.bz2": bz2.compress(CLEAN.encode()),
    "a.csv.xz": lzma.compress(CLEAN.encode()),
    "unpacked-by-the-browser.csv.gz": CLEAN,
    "records.json": json.dumps(RECORDS, indent=1).replace('"1.10"', "1.10").replace('"7"', "7"),
    "wrapped.json": json.dumps({"version": 1, "data": RECORDS}),
    "columns.json": json.dumps({name: [r[name] for r in RECORDS] for name in HEADER}),
    "pandas.json": json.dumps({name: dict(enumerate(r[name] for r in RECORDS)) for name in HEADER}),
    "split.json": json.dumps({"columns": HEADER, "index": [0, 1, 2], "data": ROWS}),
    "rows.json": json.dumps([HEADER, *ROWS]),
    "lines.jsonl": "\r\n\r\n".join(map(json.dumps, RECORDS)).encode("utf-8-sig"),
    "lines-named.json": "\n".join(map(json.dumps, RECORDS)).replace(": null", ": NaN"),
    "book.xlsx": workbook(
        notes=[["Read me"]], data=[["Hands"], [], HEADER, *ROWS[:2], [*ROWS[2][:2], 7]]
    ),
}


def read(content, name="a.csv", **options):
    return read_table(
        content.encode() if isinstance(content, str) else content, name=name, **options
    )


@pytest.mark.parametrize("name", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(name):
    assert is_table(name)
    assert read(SAVED[name], name).rows(named=True) == RECORDS


@pytest.mark.parametrize(
    ("text", "columns", "rows"),
    [
        ("a\nx y\nz;w\n", ["a"], [("x y",), ("z;w",)]),
        ("a,b\n1,x;y;z\n2,x;y;z\n", ["a", "b"], [("1", "x;y;z"), ("2", "x;y;z")]),
        ("a;b\n1,5;2,5\n3,5;4,5\n", ["a", "b"], [("1,5", "2,5"), ("3,5", "4,5")]),
        ("a\tb\n1\tx,y,z\n", ["a", "b"], [("1", "x,y,z")]),
        (
            'a,b\n1,"x\ny"\n2,5" tall\n3,z\n',
            ["a", "b"],
            [("1", "x\ny"), ("2", '5" tall'), ("3", "z")],
        ),
        ("a,b\n#1,2\n", ["a", "b"], [("#1", "2")]),
        (",a\n0,x\n1,y\n", ["column_1", "a"], [("0", "x"), ("1", "y")]),
        ("a,b,\nx.png,y,note\n", ["a", "b", "column_3"], [("x.png", "y", "note")]),
        ("a,b,\nx,y,note\nz,w,\n", ["a", "b", "column_3"], [("x", "y", "note"), ("z", "w", None)]),
        ("a,a,a\n1,2,3\n", ["a", "a (2)", "a (3)"], [("1", "2", "3")]),
        ("a,b\nsum,1\ntotal,2\n", ["a", "b"], [("sum", "1"), ("total", "2")]),
        ("a,b\n", ["a", "b"], []),
        ("a,b\n1,\n", ["a", "b"], [("1", None)]),
        ("^a.*$,*\n1,2\n", ["column ^a.*$", "column *"], [("1", "2")]),
    ],
)
def test_odd_but_valid_tables_lose_nothing(text, columns, rows):
    table = read(text)
    assert (table.columns, table.rows()) == (columns, rows)


def test_a_space_after_every_delimiter_is_no_part_of_a_cell_as_typed():
    assert read_table(b"id, label\n1, A \n", strip=False).rows() == [("1", "A ")]
    assert read_table(b"id,label\n1, A \n", strip=False).rows() == [("1", " A ")]


@given(
    st.lists(st.tuples(*[st.text(',;\t|"\n ab7#:Я', max_size=4)] * 2), max_size=6),
    st.sampled_from(",;\t"),
)
def test_whatever_the_csv_module_writes_is_read_back(cells, delimiter):
    rows = [(f"{n}.png", *row) for n, row in enumerate(cells)]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([HEADER, *rows])
    table = read(text.getvalue(), strip=False)
    assert (table.columns, table.rows()) == (HEADER, [tuple(c or None for c in r) for r in rows])


def test_without_a_header_every_row_is_data():
    table = read("s1,\ns2,3\ns2,3\n", header=False)
    assert table.to_dict(as_series=False) == {
        "column_1": ["s1", "s2", "s2"],
        "column_2": [None, "3", "3"],
    }


def test_json_keeps_lists_and_keys():
    assert read('{"a.png": ["x", 2], "b.png": "y"}', "a.json").rows() == [
        ("a.png", ["x", "2"]),
        ("b.png", ["y"]),
    ]
    assert read('{"a.png": {"label": true}}', "a.json").rows(named=True) == [
        {"key": "a.png", "label": "true"}
    ]
    assert read('[{"g": "a", "in": [{"id": "07"}]}]', "a.json").row(0) == ("a", [{"id": "07"}])


def test_parquet_keeps_its_types(tmp_path):
    frame = pl.DataFrame({"id": ["007"], "width": [3]})
    frame.write_parquet(tmp_path / "a[1].parquet")
    assert read_table(tmp_path / "a[1].parquet").equals(frame)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "", "empty"),
        ("a.csv", "a,b\n1,2\n3,4\n5,6,7\n", "line 4 has 3 cells"),
        ("a.csv", "a,b\n" + "1,2\n" * 99 + "5,6,7\n", "line 101 has 3 cells"),
        ("a.csv", 'title\na,b\n1,2\n3,"x\n4,y\n', "opens on line 4"),
        ("a.csv", "a,b\nJosé,1\n".encode("cp1252"), "not UTF-8"),
        ("a.csv", b"a,b\n1,2\n\0\0\0\0", "not text"),
        ("a.csv", "version https://git-lfs.github.com/spec/v1\n", "LFS"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-9], "truncated"),
        ("a.json", '[{"a": 1},\n{"a": }]', "line 2"),
        ("a.json", "[" * 100_000, "not valid JSON"),
        ("a.json", '{"images": [{"a": 1}], "annotations": [{"b": 1}]}', "not one table"),
        ("a.parquet", b"PAR1 broken", "corrupt"),
        ("a.xlsx", workbook(a=[HEADER])[:200], "workbook"),
        ("a.xlsx", workbook(train=[HEADER], test=[HEADER]), "train, test"),
    ],
    ids=range(14),
)
def test_a_bad_table_is_refused_with_its_name_and_cause(name, content, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        read(content, name)
    assert refusal.value.file == name


@given(
    st.text('ab,;\t"\n[]{}:1\x1e', max_size=30),
    st.sampled_from(["a.csv", "a.json", "a.jsonl"]),
    st.booleans(),
)
def test_any_text_is_a_table_or_a_clear_refusal(text, name, header):
    try:
        assert read(text, name, header=header).width
    except InputError as refusal:
        assert refusal.remedy


def test_expansion_is_limited(monkeypatch):
    monkeypatch.setattr(streams, "FREE_EXPANSION_BYTES", 1 << 20)
    with pytest.raises(InputError, match="200 times"):
        read(gzip.compress(b"0" * (4 << 20)), "a.csv.gz")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"gone\.csv: No such file"):
        read_table(tmp_path / "gone.csv")


def test_text_and_json_ignore_marks_and_line_ends():
    assert read_text("a\r\nb".encode("utf-16")) == "a\nb"
    assert read_json(gzip.compress('{"a": 1.5}'.encode("utf-8-sig"))) == {"a": 1.5}


def test_a_column_is_found_by_any_spelling_unless_two_could_be_meant():
    table = read(" Signer  ID ,label,label,Split,SPLIT\n1,a,b,c,c\n")
    assert find_column(table, "signer_id") == "Signer ID"
    assert find_column(table, "split") == "Split"
    assert find_column(table, "path") is None
    with pytest.raises(InputError, match="either could be"):
        find_column(table, "label")


def test_real_tables(real_data):
    slovo = read_table(real_data / "slovo/annotations.csv")
    assert (slovo.height, slovo["user_id"].n_unique(), slovo["text"].n_unique()) == (
        20_400,
        194,
        1001,
    )
    assert read_table(real_data / "asl-lex/signdata.csv.gz").shape == (2723, 191)


@pytest.mark.parametrize(
    ("data", "name", "said"),
    [
        (b"<!DOCTYPE html>\n<title>Sign in</title>\n", "t.csv", "a web page"),
        (b'[["file", "label"], ["a.png", "cat", "dog"]]', "t.json", "longer than its header"),
        (rb'[{"label": "\ud800"}]', "t.json", "surrogates"),
    ],
)
def test_what_only_seems_to_be_a_table(data, name, said):
    with pytest.raises(InputError, match=said):
        read_table(data, name=name)


def open_document(*, rows_down, cells_across, last='office:value-type="float" office:value="1"'):
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table")
    )
    cell = '<table:table-cell office:value-type="string" office:string-value="{}"/>'.format
    rows = "".join(
        f"<table:table-row>{''.join(map(cell, r))}</table:table-row>" for r in ("ab", "cd")
    )
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="a">{rows}'
            f'<table:table-row table:number-rows-repeated="{rows_down}"><table:table-cell/>'
            "</table:table-row><table:table-row>"
            f'<table:table-cell table:number-columns-repeated="{cells_across}"/>'
            f"<table:table-cell {last}/></table:table-row></table:table>"
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return data.getvalue()


def deep_parquet():
    stored, kind = io.BytesIO(), reduce(lambda inner, _: pa.list_(inner), range(800), pa.int8())
    pq.write_table(pa.table({"x": pa.array([None], kind)}), stored, store_schema=False)
    return stored.getvalue()


def excel_97(*cells):
    """The smallest .xls with a number in each (row, column): records, in a compound file."""

    def record(kind, layout="", *values):
        return struct.pack(f"<2H{layout}", kind, struct.calcsize(f"<{layout}"), *values)

    def entry(name, kind, child, start, size):
        name = f"{name}\0".encode("utf-16-le")
        return struct.pack("<64sH2B3i36x2i4x", name, len(name), kind, 1, -1, -1, child, start, size)

    book = record(0x809, "2H12x", 0x600, 5) + record(0x85, "I4Bc", 37, 0, 0, 1, 0, b"a")
    sheet = record(0x809, "2H12x", 0x600, 16)
    sheet += b"".join(record(0x203, "3Hd", *cell, 0, 7) for cell in cells)
    stream = (book + record(0x0A) + sheet + record(0x0A)).ljust(4096, b"\0")
    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack(
        "<16x5H10x9i", 0x3E, 3, 0xFFFE, 9, 6, 1, 1, 0, 4096, -2, 0, -2, 0, 0
    )
    sectors = struct.pack("<10i", -3, -2, *range(3, 10), -2)
    directory = entry("Root Entry", 5, 1, -2, 0) + entry("Workbook", 2, -1, 2, 4096)
    parts = (header.ljust(512, b"\xff"), sectors.ljust(512, b"\xff"), directory.ljust(512, b"\0"))
    return b"".join(parts) + stream


def test_an_excel_97_workbook_is_read_and_a_cut_one_is_refused():
    content = excel_97((0, 0), (0, 1), (1, 0), (1, 1))
    assert read_table(content, name="a.xls", header=False).rows() == [("7", "7")] * 2
    for size in (20, 600, 1100):
        with pytest.raises(InputError, match="workbook"):
            read_table(content[:size], name="a.xls")


def binary_workbook():
    with zipfile.ZipFile(stored := io.BytesIO(), "w") as book:
        book.writestr("xl/workbook.bin", b"")
    return stored.getvalue()


RUNAWAYS = {
    "damaged.xls": (excel_97((0, 0), (1, 65_535)), "beyond the last column"),
    "stray.xls": (excel_97((0, 0), (65_535, 255)), "65,536 rows and 256 columns"),
    "unmeasured.xlsb": (binary_workbook(), "binary workbook"),
    "deep.parquet": (deep_parquet(), "deep"),
    "deep.json": ('[{"x":' + "[" * 800 + "]" * 800 + "}]", "48 levels"),
    "deep.jsonl": ('{"x":1}\n{"x":' + '{"y":' * 800 + "1" + "}" * 801, "48 levels"),
    "keys.json": (json.dumps([{f"k{n}": 1} for n in range(30_000)]), "30,000 columns"),
    "short.csv": (",".join(f"c{n}" for n in range(16_000)) + "\n" * 10**5, "16,000 columns"),
    "stray.xlsx": (
        workbook(a=[HEADER, [b'<c r="XFD1048576"><v>1</v></c>']]),
        "1,048,576 rows and 16,384 columns",
    ),
    "stray.ods": (
        open_document(rows_down=1_048_573, cells_across=16_383),
        "1,048,576 rows and 16,384 columns",
    ),
}


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the cap on memory")
def test_a_small_file_that_stands_for_a_huge_table_is_refused_within_2_gb(tmp_path):
    for name, (content, _) in RUNAWAYS.items():
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    script = """
import pathlib, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
from datakit import InputError
from datakit.tables.reading import read_table
for name in sys.argv[1:]:
    try:
        read_table(pathlib.Path(name))
    except InputError as error:
        print(error.file, error.cause)
"""
    run = [sys.executable, "-c", script, *RUNAWAYS]
    said = subprocess.run(run, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    for line, (name, (_, cause)) in zip(said.splitlines(), RUNAWAYS.items(), strict=True):
        assert line.startswith(name) and cause in line


def test_a_far_cell_that_is_only_formatted_is_no_stray():
    assert read(workbook(a=[HEADER, [*"abc", b'<c r="XFD1048576" s="0"/>']]), "a.xlsx").height == 1
    padded = open_document(rows_down=1_048_573, cells_across=16_383, last="")
    assert read(padded, "a.ods").rows() == [("c", "d")]


@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a":', "}")])
def test_the_deepest_cell_allowed_can_be_stored(opening, closing):
    table = read('[{"x":' + opening * 46 + "1" + closing * 46 + "}]", "a.json")
    stored = io.BytesIO()
    pq.write_table(table.to_arrow(), stored)
    assert pq.read_table(stored).num_rows == 1
