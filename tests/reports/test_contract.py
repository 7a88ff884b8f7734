import io
import re
import subprocess
import sys
import unicodedata
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.text import Text

from kmine.reports.contract import TOS_CATEGORIES, contract_page, quotes, runs
from kmine.reports.terminal import plain, print_contract

quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)
HOSTILE = [
    '</title></style><script>alert(1)</script><img src=x onerror="alert(1)"><!--',
    '"><a href="javascript:alert(1)">{{ 7 * 7 }}{% raw %}&lt;',
    "[bold red]x[/nothing] [link=file:///x]y[/link] :smile: \\",
    "\x1b[2J\x1b]0;title\x07\x9b31m\x08\r\u202eevil\nClause 9: forged",
]


def prediction(labels=(), highlight=(), rationales=(), without=(), known=("LTD", "TER", "CH")):
    return {
        "labels": list(labels),
        "scores": {label: 0.93 if label in labels else 0.01 for label in known},
        "highlight": highlight,
        "rationales": rationales,
        "labels_without_entries": without,
    }


def rationale(id, text_spans, entry_spans):
    return {"id": id, "label": None, "score": 0.8, "text_spans": text_spans, "entry_spans": entry_spans}


CONTRACT = (
    ["Welcome.", "We are not liable for any loss.", "We may end it, and owe nothing."],
    [
        prediction(highlight=[[0, 7]]),
        prediction(["LTD"], [[7, 17], [22, 30]], [rationale("LTD-1", [[7, 17]], [[17, 29]])]),
        prediction(["LTD", "TER"], [[7, 13], [19, 30]], [rationale("LTD-1", [[19, 30]], [])], without=["TER"]),
    ],
    [
        {"id": "LTD-0", "label": "LTD", "text": "Unused."},
        {"id": "LTD-1", "label": "LTD", "text": "The provider has no liability"},
    ],
)


def everywhere(text):
    """A contract with `text` as its clauses, labels, entry and id."""
    spans = [[2, 9]]
    flagged = prediction([text], spans, [rationale(text, spans, spans)], [text], known=[text, f"{text}2"])
    return [text, text], [flagged, prediction(known=[text])], [{"id": text, "label": text, "text": text}]


class Page(HTMLParser):
    """Each element as (tag, attributes, pieces of text)."""

    def __init__(self, html):
        super().__init__()
        self.elements, self.open = [], []
        self.feed(html)
        assert not self.open

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs), []))
        if tag != "meta":
            self.open.append(self.elements[-1])

    def handle_endtag(self, tag):
        assert self.open.pop()[0] == tag

    def handle_data(self, data):
        for _, _, pieces in self.open:
            pieces.append(data)

    def texts(self, name):
        return ["".join(pieces) for tag, attrs, pieces in self.elements if name in (tag, attrs.get("class"))]

    def words(self, name):
        return [" ".join(text.split()) for text in self.texts(name)]


@pytest.fixture(autouse=True)
def no_terminal_settings(monkeypatch):
    for name in ("FORCE_COLOR", "NO_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def terminal(monkeypatch):
    for name, value in {"TTY_COMPATIBLE": "1", "TERM": "xterm", "COLUMNS": "200"}.items():
        monkeypatch.setenv(name, value)


@quick
@given(st.text(max_size=20), st.lists(st.tuples(st.integers(0, 25), st.integers(0, 25)), max_size=4))
def test_runs_keep_the_text_and_mark_the_union_of_the_spans(text, spans):
    assert [(character, is_marked) for piece, is_marked in runs(text, spans) for character in piece] == [
        (character, any(start <= index < end for start, end in spans)) for index, character in enumerate(text)
    ]


def test_the_page_shows_each_flagged_clause_beside_its_rationales():
    page = Page(contract_page("Acme", *CONTRACT))
    assert page.texts("title") == ["Acme: 2 of 3 clauses flagged"] and "not legal advice" in page.texts("header")[0]
    assert page.words("summary card") == ["LTD 2 Clauses 2, 3 TER 1 Clause 3 None flagged: CH"]
    assert page.words("h3") == ["Clause 2 LTD 0.93", "Clause 3 LTD 0.93 TER 0.93"]
    assert page.texts("clause") == CONTRACT[0][1:]
    assert page.texts("mark")[:-1] == ["not liable", "any loss", "no liability", "end it", "owe nothing"]
    assert page.words("rationales") == [
        "Rationale LTD-1 0.80 The provider has no liability Matches not liable",
        "Rationale LTD-1 0.80 The provider has no liability Matches owe nothing "
        "No rationale for TER: the knowledge base has no entry for it.",
    ]
    assert page.words("details") == ["Clauses not flagged (1) Welcome."]


def test_the_page_needs_nothing_outside_itself():
    page = Page(contract_page("Acme", *CONTRACT))
    attributes = [item for _, attrs, _ in page.elements for item in attrs.items()]
    links = {value for name, value in attributes if name in ("href", "src")}
    assert links == {f"#{value}" for name, value in attributes if name == "id"} == {"#clause-2", "#clause-3"}
    assert not page.texts("script") and not re.search(r"url\(|@import", page.texts("style")[0])


@pytest.mark.parametrize("text", HOSTILE)
def test_hostile_text_adds_nothing_to_the_page(text):
    hostile, harmless = (Page(contract_page(value, *everywhere(value))) for value in (text, "harmless words"))
    assert [element[:2] for element in hostile.elements] == [element[:2] for element in harmless.elements]
    assert hostile.texts("h1") == hostile.texts("clause") == [text]


def test_an_undecodable_file_name_can_be_the_title():
    assert b"caf?: 2 of 3" in contract_page("caf\udce9", *CONTRACT).encode()


@pytest.mark.parametrize("known, name", [(TOS_CATEGORIES, "Arbitration"), ("AB", "A")])
def test_only_the_corpus_labels_are_spelled_out(known, name):
    page = Page(contract_page("Acme", ["Text."], [prediction(["A"], known=known)], []))
    assert page.texts("label") == [f"{name} 0.93"]


def test_a_contract_with_nothing_flagged_says_so(capsys):
    contract = ["Welcome."], [prediction()], []
    page = Page(contract_page("Acme", *contract))
    assert page.texts("strong") == ["0 of 1 clause flagged."] and not page.texts("article")
    print_contract(*contract)
    assert capsys.readouterr().out.startswith("0 of 1 clause flagged\n\nThis is a model's output")


def test_a_flag_without_a_rationale_says_so(capsys):
    contract = ["Text."], [prediction(["LTD"])], CONTRACT[2]
    assert Page(contract_page("Acme", *contract)).words("rationales") == ["The model named no rationale."]
    print_contract(*contract)
    assert "    The model named no rationale." in capsys.readouterr().out.splitlines()


def test_a_pipe_gets_highlights_in_the_text(capsys):
    print_contract(*CONTRACT)
    assert capsys.readouterr().out.splitlines()[:-1] == [
        "2 of 3 clauses flagged",
        "  LTD: 2",
        "  TER: 1",
        "",
        "Clause 2: LTD (0.93)",
        "  We are [[not liable]] for [[any loss]].",
        "    LTD-1 (0.80): The provider has [[no liability]]",
        '      matches "not liable"',
        "",
        "Clause 3: LTD (0.93), TER (0.93)",
        "  We may [[end it]], and [[owe nothing]].",
        "    LTD-1 (0.80): The provider has no liability",
        '      matches "owe nothing"',
        "    No rationale for TER: the knowledge base has no entry for it.",
        "",
    ]


def test_a_pipe_gets_a_clause_on_one_line_in_its_encoding_without_forged_highlights(monkeypatch):
    monkeypatch.setattr(sys, "stdout", pipe := io.TextIOWrapper(io.BytesIO(), "ascii"))
    print_contract(["Café [[not]]\nthis" + " word" * 50], [prediction(["LTD"], [[13, 17]])], [])
    assert b"  Caf? [ [not] ] [[this]]" + b" word" * 50 in pipe.buffer.getvalue().splitlines()


@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_underlines_highlights(terminal, monkeypatch, capsys, no_color):
    monkeypatch.setenv("NO_COLOR", no_color)
    print_contract(*CONTRACT)
    shown = Text.from_ansi(capsys.readouterr().out)
    underlined = [shown.plain[span.start : span.end] for span in shown.spans if span.style.underline]
    assert underlined == ["not liable", "any loss", "no liability", "end it", "owe nothing"]
    assert "We are not liable for any loss." in shown.plain


@pytest.mark.parametrize("text", HOSTILE)
def test_hostile_text_cannot_steer_the_terminal(terminal, capsys, text):
    print_contract(*everywhere("harmless words"))
    harmless = capsys.readouterr().out
    print_contract(*everywhere(text))
    hostile = capsys.readouterr().out
    codes = re.compile(r"\x1b\[[\d;]*m|[\x00-\x1f\x7f-\x9f\u202e]")
    assert codes.findall(hostile) == codes.findall(harmless)
    assert Text.from_ansi(hostile).plain.count(plain(text).replace("\n", " ")) == 6


@quick
@given(st.text(st.characters(max_codepoint=0xFF) | st.characters(categories=["Cs", "Cf", "Zl", "Lo"])))
def test_plain_leaves_no_control_code_and_keeps_offsets(text):
    for before, after in zip(text, plain(text), strict=True):
        assert after in "\t\n" or unicodedata.category(after) not in ("Cc", "Cs")
        assert unicodedata.bidirectional(after) not in ("RLO", "LRO", "RLE", "LRE", "RLI", "LRI", "FSI")
        assert after == before or not (before.isprintable() or before in "\t\n\N{ZERO WIDTH JOINER}")


def test_the_views_import_no_model_code():
    script = "import sys, kmine.reports.terminal; print({'torch', 'transformers'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


def test_quotes_leave_out_stray_punctuation():
    assert quotes("At any time, and so on.", [[11, 16], [22, 23]]) == ["and"]
    assert quotes("At any time, and so on.", [[22, 23]]) == ["."]
