"""A file of any supported format as raw rows, streamed."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, cast

import ijson
import orjson

from kmine.data import limits
from kmine.data.fields import column_name
from kmine.data.schema import DataError, Notes, Row, located
from kmine.data.tables import read_table

ROW_FORMATS = (".jsonl", ".ndjson", ".json", ".parquet", ".csv", ".tsv")
# Spreadsheets save tab-separated tables as .txt.
TAB_HEADER = re.compile(rb'([^\r\n]*\t)?"?(text|messages)"?[\t\r\n]', re.IGNORECASE)


def file_format(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    """The file's bytes, unzipped. Whatever goes wrong while reading them becomes a `DataError` that names the file."""
    with located(path):
        try:
            limits.check_limit(path.stat().st_size, limits.MAX_FILE_BYTES, "bytes in a file")
            with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
                yield cast(BinaryIO, stream)
        except UnicodeDecodeError as error:
            near = error.object[max(error.start - 20, 0) : error.start + 10]
            raise DataError(f"not UTF-8 text, near {near!r}. Save it as UTF-8 (in Excel: CSV UTF-8).") from None
        except (OSError, EOFError, zlib.error) as error:
            cause = getattr(error, "strerror", None) or error
            raise DataError(f"cannot be read ({cause}). Check the path, and that the file is whole.") from None


def read_lines(stream: BinaryIO) -> Iterator[str]:
    with io.TextIOWrapper(stream, encoding="utf-8-sig", newline="") as text:
        for number, line in enumerate(iter(lambda: text.readline(limits.MAX_ROW_BYTES + 1), ""), 1):
            limits.check_limit(len(line), limits.MAX_ROW_BYTES, f"bytes in a row, on line {number}")
            if "\0" in line:
                raise DataError(f"line {number}: not UTF-8 text, since it holds a NUL. Save it as UTF-8.")
            yield line


def read_text(path: Path, limit: int = limits.MAX_ROW_BYTES) -> str:
    with opened(path) as stream:
        content = stream.read(limit + 1)
        limits.check_limit(len(content), limit, "bytes in a file that is read whole")
        return "".join(read_lines(io.BytesIO(content)))


def read_records(path: Path, required: Sequence[str], notes: Notes) -> Iterator[tuple[str, Any]]:
    """Each row with its place. `required` finds a table's header; with only `text`, plain text is one row a line."""
    kind = file_format(path)
    plain = (".txt",) if tuple(required) == ("text",) else ()
    with opened(path) as stream:
        rows: Iterator[tuple[str, Any]]
        head = stream.read(4096).removeprefix(codecs.BOM_UTF8).lstrip()
        stream.seek(0)
        if kind in (".jsonl", ".ndjson") and not head.startswith(b"["):
            rows = json_lines(stream)
        elif kind in (".jsonl", ".ndjson", ".json"):
            rows = json_rows(stream, required, is_array=head.startswith(b"["))
        elif kind == ".parquet":
            rows = parquet_rows(stream)
        elif kind in (".csv", ".tsv") or (kind == ".txt" and TAB_HEADER.match(head)):
            rows = read_table(read_lines(stream), required, notes)
        elif kind in plain:
            lines = enumerate(read_lines(stream), 1)
            rows = ((f"line {number}", {"text": line.rstrip("\r\n")}) for number, line in lines if line.strip())
        else:
            raise DataError(f"unknown format. Save it as one of {', '.join(ROW_FORMATS + plain)}.")
        where = None
        for where, row in rows:
            yield f"{path}, {where}", row
        if where is None:
            raise DataError("holds no rows. Add some, or leave the file out.")


def json_lines(stream: BinaryIO) -> Iterator[tuple[str, Any]]:
    for number, line in enumerate(read_lines(stream), 1):
        if line.strip():
            try:
                yield f"line {number}", orjson.loads(line)
            except orjson.JSONDecodeError as error:
                raise DataError(
                    f"line {number}: invalid JSON at {line[max(error.pos - 10, 0) : error.pos + 20]!r} ({error.msg}). "
                    "Write one JSON object a line, or name the file .json if it is one JSON document."
                ) from None


class Metered:
    """A stream that refuses to feed the parser more than one row may hold."""

    def __init__(self, stream: BinaryIO) -> None:
        self.stream, self.used = stream, 0

    def read(self, size: int) -> bytes:
        # Growing reads keep the parser linear on one huge string.
        chunk = self.stream.read(size and max(size, self.used // 4))
        self.used += len(chunk)
        limits.check_limit(self.used, limits.MAX_ROW_BYTES, "bytes in a row")
        return chunk


def json_rows(stream: BinaryIO, required: Sequence[str], is_array: bool) -> Iterator[tuple[str, Any]]:
    """The items of an array, or a run of objects."""
    if stream.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
        stream.seek(0)
    metered, number = Metered(stream), 0
    try:
        for value in ijson.items(metered, "item" if is_array else "", multiple_values=True, use_float=True):
            metered.used = 0
            for row in [value] if is_array else unwrapped(value, required):
                number += 1
                yield f"row {number}", row
    except ijson.JSONError as error:
        cause = " ".join(str(error).split())[:160]
        raise DataError(f"row {number + 1}: invalid JSON ({cause}). Correct it, and save it as UTF-8.") from None


def unwrapped(value: Any, required: Sequence[str]) -> list[Any]:
    """The rows of `{"data": [...]}`; any other value is a row itself."""
    if required and isinstance(value, dict) and not set(required) & set(map(column_name, value)):
        lists = [item for item in value.values() if isinstance(item, list)]
        if len(lists) == 1 and all(isinstance(item, dict) for item in lists[0]):
            return lists[0]
    return [value]


def parquet_rows(stream: BinaryIO) -> Iterator[tuple[str, Row]]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(stream)
        classes = class_names(file.schema_arrow.metadata or {})
        rows = (row for batch in file.iter_batches(batch_size=64) for row in batch.to_pylist())
        for number, row in enumerate(rows, 1):
            for column in classes.keys() & row.keys():
                value, names = row[column], classes[column]
                row[column] = [names.get(item) for item in value] if isinstance(value, list) else names.get(value)
            yield f"row {number}", row
    except pa.ArrowException as error:
        raise DataError(f"not a whole Parquet file ({error}). Write it again.") from None


def class_names(metadata: dict[bytes, bytes]) -> dict[str, dict[int, str]]:
    """The names behind each column that `datasets` stored as class numbers."""
    features = orjson.loads(metadata.get(b"huggingface", b"{}")).get("info", {}).get("features", {})
    inner = {
        key: value[0] if isinstance(value, list) else value.get("feature", value) for key, value in features.items()
    }
    return {key: dict(enumerate(value["names"])) for key, value in inner.items() if value.get("_type") == "ClassLabel"}
