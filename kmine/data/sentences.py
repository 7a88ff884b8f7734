"""Prose, in plain text or Markdown, as sentences."""

import re
from collections.abc import Iterable, Iterator
from html.parser import HTMLParser
from pathlib import Path

import sentencex

from kmine.data import dialogue, fields, limits
from kmine.data.files import ROW_FORMATS, file_format, read_records, read_text
from kmine.data.schema import DataError, Notes, Row, located, report

NUMBER = r"(?:\d{1,3}(?:\.\d{1,3})*|[A-Za-z]|[ivxIVX]{1,5})"
LIST_MARKER = re.compile(rf"\s*(?:[-*+•·▪◦]|\(?{NUMBER}\)|{NUMBER}\.|\d{{1,3}}(?:\.\d{{1,3}})+(?=\s+[A-Z]))\s")
BARE_NUMBER = re.compile(rf"(?:(?i:section|article|clause)\s+)?\(?{NUMBER}[.)]?")
UNFINISHED = re.compile(r"(,|\b(a|an|and|as|at|by|for|from|if|in|is|of|on|or|that|the|to|with))$")


def read_documents(paths: Iterable[str | Path]) -> list[Row]:
    """Sentences (`title`, `text`) of text, Markdown or row files. The title is the nearest heading, the row's title
    or the file's stem."""
    documents: list[Row] = []
    for path in (Path(path).expanduser() for path in paths):
        before = len(documents)
        for title, paragraph in titled_paragraphs(path):
            with located(path):
                documents += [{"title": title or path.stem, "text": text} for text in split_sentences(paragraph)]
                limits.check_limit(len(documents), limits.MAX_POOL_SIZE, "documents in a pool")
        if len(documents) == before:
            raise DataError(f"{path}: holds no sentences. Add some, or leave the file out.")
    return documents


def read_clauses(path: str | Path) -> list[str]:
    """The sentences, list items and headings of a contract in text or Markdown."""
    found = list(blocks(Path(path).expanduser()))
    with located(path):
        if clauses := [clause for _, block in found for clause in split_sentences(block)]:
            return clauses
        raise DataError("holds no text. Name a contract in plain text or Markdown.")


def titled_paragraphs(path: Path) -> Iterator[tuple[str, str]]:
    if file_format(path) in ROW_FORMATS:
        notes = Notes()
        for where, raw in read_records(path, ("text",), notes):
            with located(where):
                document = dialogue.document(raw, "the row")
            yield from ((document["title"], paragraph) for paragraph in plain_blocks(document["text"]))
        report(path, notes)
        return
    title = ""
    for is_heading, block in blocks(path):
        if is_heading:
            title = block
        else:
            yield title, block


def blocks(path: Path) -> Iterable[tuple[bool, str]]:
    """Each block's text, after whether it is a Markdown heading."""
    if file_format(path) in (".pdf", ".doc", ".docx", ".rtf", ".odt"):
        raise DataError(f"{path}: unknown format. Save it as plain text or Markdown.")
    text = read_text(path, limits.MAX_PROSE_BYTES)
    if file_format(path) not in (".md", ".markdown"):
        return [(False, block) for block in plain_blocks(text)]
    from markdown_it import MarkdownIt

    page = Page()
    page.feed(MarkdownIt("commonmark", {"maxNesting": 100}).enable(["table", "strikethrough"]).render(text))
    page.close()
    return page.blocks


class Page(HTMLParser):
    """The text blocks of rendered Markdown, and of any HTML in it."""

    BLOCKS = re.compile(r"h\d|p|li|[uod]l|d[dt]|tr|pre|div|blockquote|section|summary|details|table|hr")
    INLINE = re.compile(r"a|b|i|u|s|em|strong|code|span|su[bp]|del|ins|mark|small|font|center|t(head|body|foot)")

    def __init__(self) -> None:
        super().__init__()
        self.blocks: list[tuple[bool, str]] = []
        self.parts: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if self.BLOCKS.fullmatch(tag):
            self.flush()
        elif tag in ("br", "td", "th", "img"):
            self.parts.append(f" {dict(attrs).get('alt') or ''} ")
        elif not self.INLINE.fullmatch(tag) and tag not in self.CDATA_CONTENT_ELEMENTS:
            self.parts.append(self.get_starttag_text() or "")  # a placeholder such as <Company Name>

    def handle_endtag(self, tag: str) -> None:
        if self.BLOCKS.fullmatch(tag):
            self.flush(is_heading=tag[1:].isdigit())

    def handle_data(self, data: str) -> None:
        if self.cdata_elem not in ("script", "style"):
            self.parts.append(data)

    def flush(self, is_heading: bool = False) -> None:
        self.blocks += [(is_heading, block) for block in plain_blocks("".join(self.parts))]
        self.parts = []

    def close(self) -> None:
        super().close()
        self.flush()


def plain_blocks(text: str) -> Iterator[str]:
    """Paragraphs, list items and headings, each on one line."""
    paragraphs: list[list[str]] = [[]]
    for line in map(str.strip, text.splitlines()):
        if line:
            paragraphs[-1].append(line)
        elif paragraphs[-1]:
            paragraphs.append([])
    for lines in filter(None, paragraphs):
        width, start = max(map(len, lines)), 0
        for index in range(1, len(lines) + 1):
            if index == len(lines) or starts_block(lines[index - 1], lines[index], width):
                yield " ".join(" ".join(lines[start:index]).split())
                start = index


def starts_block(previous: str, line: str, width: int) -> bool:
    """A line continues the one before if wrapping at `width` explains the break."""
    room = len(previous) + 1 + len(line.split(maxsplit=1)[0]) < 0.75 * width
    if LIST_MARKER.match(line):  # not "... under section\n4. We may"
        ended = not previous[-1].isalpha() or previous.endswith((" and", " or"))
        return room or ended or not line[0].isalnum() or bool(LIST_MARKER.match(previous))
    return room and not (line[0].islower() or BARE_NUMBER.fullmatch(previous) or UNFINISHED.search(previous[-10:]))


def split_sentences(paragraph: str) -> list[str]:
    """Sentences, with a clause's number kept on the sentence that follows it."""
    sentences, carried = [], ""
    for piece in sentencex.segment("en", paragraph):
        text = carried + piece
        if len(text) < 20 and BARE_NUMBER.fullmatch(text.strip()):
            carried = text
        elif text.strip():
            # The splitter leaves an opening quote on the sentence before it.
            carried = '"' if text.endswith(' "') else ""
            sentences.append(text.removesuffix(carried))
    return [fields.text(text.strip(), "a sentence") for text in [*sentences, carried] if text.strip()]
