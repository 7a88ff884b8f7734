"""CSV and its relatives, as spreadsheets save them."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from kmine.data import limits
from kmine.data.fields import column_name
from kmine.data.schema import DataError, Notes, Row

# The first stands for "none": in a table of one column, a comma is part of the text.
SEPARATORS = "\x1f,;\t|"
HEADER_WITHIN = 50  # lines


def read_table(lines: Iterable[str], required: Sequence[str], notes: Notes) -> Iterator[tuple[str, Row]]:
    lines = iter(lines)
    head = list(islice(lines, HEADER_WITHIN))
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_ROW_BYTES))
    start, separator, header = find_header(head, required)
    notes["lines skipped above the header"] += sum(bool(line.strip(f"{SEPARATORS} \r\n")) for line in head[:start])
    padded = f"{separator} " in head[start]
    reader = csv.reader(chain(head[start + 1 :], lines), delimiter=separator, skipinitialspace=padded, strict=True)
    while True:
        where = f"line {start + reader.line_num + 2}"
        try:
            cells = next(reader, None)
        except csv.Error as error:
            raise DataError(f"{where}: {error}. Put the cell in quotes, and double each quote inside it.") from None
        if cells is None:
            return
        if not any(cell.strip() for cell in cells):
            continue
        if len(cells) == len(header) and all(column_name(a) == b for a, b in zip(cells, header, strict=True)):
            notes["repeated headers skipped"] += 1
            continue
        width = max(index for index, column in enumerate(header, 1) if column)
        if any(cell.strip() for cell in cells[width:]):
            raise DataError(f"{where}: more cells than the header names. Quote each cell that holds {separator!r}.")
        notes["short rows whose last cells were read as empty"] += len(cells) < width
        cells += [""] * (width - len(cells))
        yield where, {column: cell for column, cell in zip(header, cells, strict=False) if column}


def find_header(lines: list[str], required: Sequence[str]) -> tuple[int, str, list[str]]:
    """The first line, and the separator, that give the required columns."""
    for start, line in enumerate(lines):
        for separator in SEPARATORS:
            header = [
                column_name(cell) for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            ]
            if set(required) <= set(header):
                if twice := [column for column in header if column and header.count(column) > 1]:
                    raise DataError(f"line {start + 1}: two columns are named '{twice[0]}'. Rename one.")
                return start, separator, header
    first = lines[0].strip()[:80] if lines else ""
    raise DataError(f"line 1: no header names the columns {list(required)}; found {first!r}. Add or rename them.")
