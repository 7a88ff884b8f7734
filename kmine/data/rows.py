"""Users' files as checked rows."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Literal

from kmine.data import classification, dialogue, fields, limits
from kmine.data.files import read_records
from kmine.data.schema import DataError, Notes, Records, Row, Task, located, report

Purpose = Literal["predict", "evaluate", "train"]
COLUMNS = {"dialogue": dialogue.COLUMNS, "classification": classification.COLUMNS}
KNOWN_COLUMNS = {"id", "group", "text", "label", "labels", "links"}
KNOWN_COLUMNS |= {"messages", "documents", "response", "gold", "gold_text", "references"}


def read_rows(path: str | Path, task: Task) -> list[Row]:
    """Rows to predict on, in file order. Answers are optional, and a missing id is the row's number, from 1."""
    notes = Notes()
    rows = list(stream_rows([Path(path).expanduser()], task, "predict", notes))
    report(path, notes)
    return rows


def read_knowledge(path: str | Path, *shards: Path) -> list[Row]:
    """Entries (`id`, `label`, `text`) from a table, JSON, JSON Lines, or a `.txt` file with one a line."""
    notes, entries = Notes(), []
    records = chain.from_iterable(read_records(Path(file).expanduser(), ("text",), notes) for file in (path, *shards))
    for where, row in identified(records, ("text",), notes):
        with located(where):
            entries.append(classification.entry(row))
            limits.check_limit(len(entries), limits.MAX_BASE_SIZE, "entries in a knowledge base")
    classification.check_agreement({str(path): entries}, None)
    report(path, notes)
    return entries


def stream_rows(paths: Sequence[Path], task: Task, purpose: Purpose, notes: Notes) -> Iterator[Row]:
    records = chain.from_iterable(read_records(path, COLUMNS[task], notes) for path in paths)
    return normalised(records, task, purpose, notes)


def normalised(records: Records, task: Task, purpose: Purpose, notes: Notes) -> Iterator[Row]:
    first: tuple[str, str] | None = None
    for where, raw in identified(records, COLUMNS[task], notes):
        with located(where):
            if task == "classification":
                row = classification.clause(raw)
                if purpose != "predict" and row.get("labels", row.get("label")) is None:
                    raise DataError("no answer. Add 'labels' ([] for none) or 'label'.")
                rows, form = iter([row]), "has 'label'" if "label" in row else "has 'labels'"
            elif purpose != "predict" and dialogue.is_conversation(raw):
                rows, form = dialogue.conversation_turns(raw, notes), "has no 'response'"
            else:
                row = dialogue.turn(raw, notes)
                if purpose == "train" and row["response"] is None:
                    raise DataError("'response' is missing or empty. Add the reply to learn.")
                rows, form = iter([row]), "is one turn with its answer"
            first = first or (form, where)
            if purpose != "predict" and form != first[0]:
                raise DataError(f"this row {form}, but {first[1]} {first[0]}. Give every row the same columns.")
            yield from rows


def identified(records: Records, required: Sequence[str], notes: Notes) -> Iterator[tuple[str, Row]]:
    """Rows with lower-case columns and an id that no other row has."""
    seen: dict[str, str] = {}
    for number, (where, raw) in enumerate(records, 1):
        with located(where):
            plain = isinstance(raw, str) and tuple(required) == ("text",)
            row = fields.record({"text": raw} if plain else raw, "the row", *required)
            row["id"] = fields.name(row.get("id"), "'id'") or str(number)
            if row["id"] in seen:
                raise DataError(f"the id {row['id']!r} is also that of {seen[row['id']]}. Give each row its own id.")
        seen[row["id"]] = where
        notes.update(f"rows whose column {column!r} is ignored" for column in row.keys() - KNOWN_COLUMNS)
        yield where, row
