"""The shapes that every reader produces, and the two ways it reports on its input."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

Task = Literal["dialogue", "classification"]
Row = dict[str, Any]
Records = Iterable[tuple[str, Any]]  # (where it stands, raw row)
Notes = Counter[str]  # how often each thing was dropped or cut

logger = logging.getLogger("kmine")


class DataError(ValueError):
    """Bad input. The message names the file, the row and the fix."""


@dataclass
class Conversion:
    """A public corpus as rows. A split named `fold_0/train` is the `train` split of the config `fold_0`."""

    splits: Mapping[str, Iterable[Row]]
    knowledge: list[Row] | None = None


@contextmanager
def located(where: object) -> Iterator[None]:
    """Say where a `DataError` arose."""
    try:
        yield
    except DataError as error:
        raise DataError(f"{where}: {error}") from None


@contextmanager
def expecting(form: str, where: object) -> Iterator[None]:
    """Turn a failed look-up in a corpus's own layout into a `DataError`."""
    try:
        with located(where):
            yield
    except DataError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise DataError(f"{where}: this is not {form} ({error!r}). Use an unchanged copy of the corpus.") from error


def report(where: object, notes: Mapping[str, int]) -> None:
    for note, count in notes.items():
        if count:
            logger.warning("%s: %s: %d", where, note, count)
