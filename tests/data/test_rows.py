import gzip
import json
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kmine.data import DataError, limits, read_knowledge, read_rows
from tests.data.samples import chat, clause, turn, write_csv, write_jsonl

quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)
texts = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), min_size=1).filter(str.strip)
names = st.lists(st.text("ABC-1 ,", min_size=1).map(str.strip).filter(bool), unique=True, max_size=3)
TABLE = [
    {"id": "007", "group": None, "text": "We may, at will; end it.", "labels": ["LTD", "TER"], "links": ["LTD-1"]},
    {"id": "8", "group": None, "text": "NA", "labels": [], "links": None},
]


@quick
@given(rows=st.lists(st.tuples(texts, names, names), min_size=1, max_size=4), separator=st.sampled_from(",;\t|"))
def test_every_format_returns_the_rows_that_were_written(tmp_path_factory, rows, separator):
    folder = tmp_path_factory.mktemp("formats")
    rows = [
        {"id": f"r{index}", "group": "g", "text": text, "labels": labels, "links": links}
        for index, (text, labels, links) in enumerate(rows)
    ]
    lines = write_jsonl(folder / "a.jsonl", rows).read_bytes()
    write_csv(folder / "a.csv", rows, delimiter=separator)
    pq.write_table(pa.Table.from_pylist(rows), folder / "a.parquet")
    (folder / "a.JSONL.gz").write_bytes(gzip.compress(lines))
    (folder / "lines.json").write_bytes(lines)
    (folder / "array.jsonl").write_text(json.dumps(rows, indent=1))
    (folder / "wrapped.json").write_text(json.dumps({"version": 1, "data": rows}), "utf-8-sig")
    for path in folder.iterdir():
        assert read_rows(path, "classification") == rows, path.name


@quick
@given(
    column=st.sampled_from(["id", "messages", "documents", "response", "gold", "references"]),
    value=st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.text("[]{}'\",1a ", max_size=8),
        lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["role", "content", "title", "text"]), inner),
        max_leaves=5,
    ),
)
def test_any_value_gives_a_usable_row_or_a_located_error(tmp_path_factory, column, value):
    path = write_jsonl(tmp_path_factory.mktemp("values") / "a.jsonl", [turn(**{column: value})])
    try:
        (row,) = read_rows(path, "dialogue")
    except DataError as error:
        assert re.match(rf"{path}[:,] line 1", str(error))
    else:
        assert row["messages"] and all(document["text"].strip() for document in row["documents"])
        assert set(row["gold"] or []) <= set(range(len(row["documents"])))


@pytest.mark.parametrize(
    "name, content",
    [
        ("a.csv", 'id,text,labels,links\n007,"We may, at will; end it.","LTD, TER",LTD-1\n8,NA,,\n'),
        ("a.csv", '\ufeffsep=;\r\nID ;Text;LABELS;Links;\r\n007;"We may, at will; end it.";LTD|TER;LTD-1;\r\n8;NA\r\n'),
        (
            "a.csv",
            'Terms,,\n\nid, text, labels, links\n007, "We may, at will; end it.", LTD;TER, [LTD-1]\n,,,\n8, NA,,',
        ),
        ("a.txt", "id\ttext\tlabels\tlinks\n007\tWe may, at will; end it.\t['LTD', 'TER']\tLTD-1\n8\tNA\t[]\t\n"),
    ],
)
def test_tables_as_people_save_them(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    assert read_rows(tmp_path / name, "classification") == TABLE


@pytest.mark.parametrize("name, header", [("a.txt", ""), ("a.csv", "Text\n")])
def test_one_text_a_line(tmp_path, name, header):
    (tmp_path / name).write_text(f"{header}Images, text, and video are ours. \n\n  Second; last.\n")
    expected = [("1", "Images, text, and video are ours. "), ("2", "  Second; last.")]
    assert [(row["id"], row["text"]) for row in read_rows(tmp_path / name, "classification")] == expected
    entries = [{"id": id, "label": None, "text": text.rstrip()} for id, text in expected]
    assert read_knowledge(tmp_path / name) == entries


def test_a_base_spells_each_label_one_way(tmp_path):
    (tmp_path / "a.csv").write_text("id,label,text\na,LTD,First.\nb,Ltd.,Second.\n")
    with pytest.raises(DataError, match=r"a\.csv, row with id 'b': the label 'Ltd\.' is 'LTD'"):
        read_knowledge(tmp_path / "a.csv")


@pytest.mark.parametrize("gold", ["1", "1.0", "1.00E+00", "[1]"])
def test_a_dialogue_table_takes_plain_cells(tmp_path, gold):
    (tmp_path / "a.csv").write_text(f'Messages,Documents,Gold\n[sic] Carrots?,"A root, mostly.\n[1] Orange.",{gold}\n')
    (row,) = read_rows(tmp_path / "a.csv", "dialogue")
    assert row["messages"] == chat("[sic] Carrots?")
    assert row["documents"] == [{"title": "", "text": "A root, mostly."}, {"title": "", "text": "[1] Orange."}]
    assert (row["gold"], row["response"]) == ([1], None)


def test_an_empty_answer_differs_from_none(tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", [turn(gold=[]), turn(gold=None), turn(), turn(gold=0)])
    assert [row["gold"] for row in read_rows(path, "dialogue")] == [[], None, None, [0]]


def test_what_is_left_out_is_counted(tmp_path, caplog):
    messages = [{"role": "System", "content": "Be brief."}, *chat("Hi")]
    (row,) = read_rows(write_jsonl(tmp_path / "a.jsonl", [turn(messages=messages, golds=[1])]), "dialogue")
    assert row["messages"] == chat("Hi")
    assert "take no instructions: 1" in caplog.text and "column 'golds' is ignored: 1" in caplog.text


@pytest.mark.parametrize(
    "row, message",
    [
        (turn(gold=[2]), "numbered 0 to 1"),
        (turn(gold=[-1]), "numbered 0 to 1"),
        (turn(gold=[0.5]), "numbered 0 to 1"),
        (turn(gold=[True]), "numbered 0 to 1"),
        (turn(documents=[]), "'documents' is empty"),
        (turn(documents=["Fine.", {"title": "", "text": " "}]), "document 1 is empty"),
        (turn(documents='["cut", "off'), "broken list"),
        (turn(documents="['as' 'NumPy' 'prints']"), "broken list"),
        (turn(messages=[{"role": "wizard", "content": "Hi"}]), "unknown role 'wizard'"),
        (turn(messages=[]), "'messages' is empty"),
        (turn(id=1), "the id '1' is also that of .*line 1"),
        ({"messages": chat("Hi")}, "no 'documents'"),
        (turn(response="x" * (limits.MAX_TEXT_CHARS + 1)), "limit of 100,000 characters"),
        (turn(documents=[{"title": "x" * 49_999, "text": "x" * 49_999}]), "characters in document 0 with its title"),
        (turn(documents=["x"] * (limits.MAX_POOL_SIZE + 1)), "limit of 100,000 documents"),
        (turn(messages=chat(*"x" * (limits.MAX_MESSAGES + 1))), "limit of 2,000 messages"),
    ],
)
def test_a_bad_row_is_named(tmp_path, row, message):
    with pytest.raises(DataError, match=f"a.jsonl, line 2: .*{message}"):
        read_rows(write_jsonl(tmp_path / "a.jsonl", [turn(), row]), "dialogue")


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("a.csv", b"text,labels\nWe may, at will,TER\n", "line 2: more cells"),
        ("a.csv", b'text,labels\n"We may,TER\nSecond,LTD\n', "line 2: .*double each quote"),
        ("a.csv", b"text,Text\na,b\n", "two columns are named 'text'"),
        ("a.csv", b"clause,labels\na,b\n", "no header names"),
        ("a.csv", b"text,label,labels\na,b,c\n", "both 'labels' and 'label'"),
        ("a.csv", "text\ncafé\n".encode("cp1252"), "Save it as UTF-8"),
        ("a.txt", "text".encode("utf-16"), "Save it as UTF-8"),
        ("a.jsonl", b'{"text": "a"}\n{"text": NaN}\n', "line 2: invalid JSON at .*NaN"),
        ("a.jsonl", b"\n", "holds no rows"),
        ("a.json", b'[{"text": "a"}, {"te', "row 2: invalid JSON"),
        ("a.json", '[{"text": "café"}]'.encode("cp1252"), "UTF-8"),
        ("a.jsonl.gz", gzip.compress(json.dumps(clause()).encode())[:-9], "cannot be read"),
        ("a.parquet", b"PAR1", "not a whole Parquet file"),
        ("a.xlsx", b"PK", "unknown format"),
    ],
)
def test_a_bad_file_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DataError, match=f"{name}.*{message}"):
        read_rows(tmp_path / name, "classification")
