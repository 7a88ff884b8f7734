"""One value of a row, as JSON holds it or as a spreadsheet cell spells it."""

import ast
import re
import reprlib
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import orjson

from kmine.data import limits
from kmine.data.schema import DataError, Row

LIST_START = re.compile(r"""\[\s*(["'{\]]|-?\d+\s*(,|\]$))""")


def column_name(key: str) -> str:
    return re.sub(r"[\s-]+", "_", key.strip().casefold())


def record(value: Any, what: str, *required: str) -> Row:
    """An object, with its keys in lower case."""
    if not isinstance(value, dict):
        raise DataError(f"{what} is {reprlib.repr(value)}. Write an object with {' and '.join(required)}.")
    row = {column_name(str(key)): item for key, item in value.items()}
    if len(row) < len(value):
        raise DataError(f"{what} has two keys of the same name among {reprlib.repr(list(value))}. Rename one.")
    for key in required:
        if key not in row:
            raise DataError(f"{what} has no '{key}', only {reprlib.repr(list(value))}. Add or rename that column.")
    return row


def is_blank(value: Any) -> bool:
    return value is None or value != value or (isinstance(value, str) and not value.strip())  # NaN too


def text(value: Any, what: str) -> str:
    """Text that is not blank, exactly as given."""
    if is_blank(value):
        raise DataError(f"{what} is empty. Fill it in or remove it.")
    if isinstance(value, float) and value.is_integer():
        value = int(value)  # a column of integers with gaps is saved as floats
    if not isinstance(value, str | int | float):
        raise DataError(f"{what} is {reprlib.repr(value)}. Write it as text.")
    limits.check_limit(len(value := str(value)), limits.MAX_TEXT_CHARS, f"characters in {what}")
    return value


def optional_text(value: Any, what: str) -> str | None:
    return None if is_blank(value) else text(value, what)


def name(value: Any, what: str) -> str | None:
    """An id, label or group: the space around it means nothing."""
    return None if is_blank(value) else text(value, what).strip()


def spelling_key(name: str) -> str:
    """The same for names that differ only in letter case, Unicode form, spacing or a closing period."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).removesuffix(".0").rstrip(".")


def items(value: Any, what: str, separators: str = "") -> list[Any] | None:
    """A list. A cell spells one in JSON, as Python prints it, or with any of `separators` between its items."""
    if is_blank(value):
        return None
    if not isinstance(value, str):
        return value if isinstance(value, list) else [value]
    if not LIST_START.match(value.strip()):
        return [part.strip() for part in re.split(f"[{separators}]", value) if part.strip()] if separators else [value]
    with suppress(orjson.JSONDecodeError):
        return orjson.loads(value)
    # Python would join the items of NumPy's ['a' 'b'] into one string.
    if not re.search(r"""\w['"]\s+['"]\w""", value):
        with suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            return list(ast.literal_eval(value.strip()))
    raise DataError(f'{what} is the broken list {reprlib.repr(value)}. Write it as JSON, such as ["a", "b"].')


def names(value: Any, what: str) -> list[str] | None:
    """Distinct labels, ids or indices, in the order given."""
    if isinstance(value, str) and (bare := re.fullmatch(r"""\s*\[([^\]'"]+)\]\s*""", value)):
        value = bare[1]  # [LTD, TER]
    found = items(value, what, ",;|\r\n")
    return None if found is None else distinct(text(item, f"an item of {what}").strip() for item in found)


def distinct(values: Iterable[Any]) -> list[Any]:
    return list(dict.fromkeys(values))
