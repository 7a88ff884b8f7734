import textwrap
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kmine.data import DataError, read_clauses, read_documents
from tests.data.samples import write_jsonl

MARKDOWN = """\
Read this first.

# Terms of *use*

We may **end** your [account](https://example.com) at any
time, e.g. on a whim. <Company Name> isn't liable &amp; never was.

- no refunds
- no `appeals`

| Fee | Amount |
|---|---|
| Late | $5 |

<div>Kept <b>text</b>.</div><!-- a comment --><script>dropped()</script>

## Law

Dr. Smith decides.
"""
PLAIN = """\
LIMITATION OF LIABILITY
1. We are not liable for any loss that you suffer while using the
Service, or for anything that is described further down in section
4. You agree that
Acme Inc. may:
(a) close your account; and
(b) keep your money

2.1 Disputes go to arbitration. "Dispute" means any claim.
"""


def test_markdown_clauses(tmp_path):
    (tmp_path / "terms.md").write_text(MARKDOWN)
    assert read_clauses(tmp_path / "terms.md") == [
        "Read this first.",
        "Terms of use",
        "We may end your account at any time, e.g. on a whim.",
        "<Company Name> isn't liable & never was.",
        "no refunds",
        "no appeals",
        "Fee Amount",
        "Late $5",
        "Kept text.",
        "Law",
        "Dr. Smith decides.",
    ]


def test_plain_clauses(tmp_path):
    (tmp_path / "terms.txt").write_text(PLAIN, "utf-8-sig", newline="\r\n")
    assert read_clauses(tmp_path / "terms.txt") == [
        "LIMITATION OF LIABILITY",
        "1. We are not liable for any loss that you suffer while using the Service, "
        "or for anything that is described further down in section 4.",
        "You agree that Acme Inc. may:",
        "(a) close your account; and",
        "(b) keep your money",
        "2.1 Disputes go to arbitration.",
        '"Dispute" means any claim.',
    ]


def test_titles_come_from_headings_rows_and_file_names(tmp_path):
    (tmp_path / "terms.md").write_text(MARKDOWN)
    write_jsonl(tmp_path / "notes.jsonl", [{"title": "Carrot", "text": "A root. It is orange."}, "Plain."])
    documents = read_documents([tmp_path / "terms.md", tmp_path / "notes.jsonl"])
    assert [tuple(document.values()) for document in [documents[0], *documents[-5:]]] == [
        ("terms", "Read this first."),
        ("Terms of use", "Kept text."),
        ("Law", "Dr. Smith decides."),
        ("Carrot", "A root."),
        ("Carrot", "It is orange."),
        ("notes", "Plain."),
    ]


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from([*"aB1é好。.?!\"'()-<> \n\t", "\n\n", "Dr. ", "1. ", "word ", "End. "]), max_size=40))
def test_no_text_is_lost(tmp_path_factory, parts):
    path, text = tmp_path_factory.getbasetemp() / "any.txt", "".join(parts) + "x"
    path.write_text(text, "utf-8")
    assert "".join("".join(read_clauses(path)).split()) == "".join(text.split())


@pytest.mark.parametrize("name", ["a.txt", "a.md"])
@pytest.mark.parametrize("width", [40, 72, 10**6])
def test_one_huge_paragraph_splits_quickly_at_any_width(tmp_path, name, width):
    sentences = [f'Clause {number} lets Acme Group (the "Firm") end the Service.' for number in range(10_000)]
    (tmp_path / name).write_text(textwrap.fill(" ".join(sentences), width))
    start = time.process_time()
    assert read_clauses(tmp_path / name) == sentences
    assert time.process_time() - start < 5


@pytest.mark.parametrize("name, message", [("a.txt", "holds no"), ("a.pdf", "unknown format")])
def test_a_file_without_prose_is_refused(tmp_path, name, message):
    (tmp_path / name).write_text(" \n")
    for read in (read_clauses, lambda path: read_documents([path])):
        with pytest.raises(DataError, match=f"{name}: {message}"):
            read(tmp_path / name)
