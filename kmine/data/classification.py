"""Classification rows and knowledge entries, checked and normalised."""

from collections.abc import Iterable, Mapping

from kmine.data import fields
from kmine.data.schema import DataError, Row

COLUMNS = ("text",)


def clause(row: Row) -> Row:
    if "labels" in row and "label" in row:
        raise DataError("both 'labels' and 'label' are given. Keep 'labels' for several a row, or 'label' for one.")
    result: Row = {
        "id": row["id"],
        "group": fields.name(row.get("group"), "'group'"),
        "text": fields.text(row["text"], "'text'"),
    }
    if "label" in row:
        result["label"] = fields.name(row["label"], "'label'")
    else:  # an empty cell is the answer "no label", where null is no answer
        labels = row.get("labels")
        result["labels"] = fields.names(labels, "'labels'") or ([] if isinstance(labels, str | list) else None)
    return result | {"links": fields.names(row.get("links"), "'links'")}


def entry(row: Row) -> Row:
    label = fields.names(row["labels"], "'labels'") if "labels" in row and "label" not in row else None
    if label and len(label) > 1:
        raise DataError(f"an entry has one label, not {label}. Repeat the entry for each label.")
    return {
        "id": row["id"],
        "label": label[0] if label else fields.name(row.get("label"), "'label'"),
        "text": fields.text(row["text"], "'text'").rstrip(),  # unseen spaces would change the base's fingerprint
    }


def check_agreement(files: Mapping[str, Iterable[Row]], entries: list[Row] | None) -> None:
    """Rows, across their files, spell each label one way and link only to entries of the base."""
    ids = {entry["id"] for entry in entries or []}
    spellings: dict[str, tuple[str, str]] = {}
    for file, rows in {"the knowledge base": entries or [], **files}.items():
        for row in rows:
            where = f"{file}, row with id {row['id']!r}"
            for label in filter(None, row.get("labels") or [row.get("label")]):
                first, place = spellings.setdefault(fields.spelling_key(label), (label, where))
                if first != label:
                    raise DataError(f"{where}: the label {label!r} is {first!r} in {place}. Spell it one way.")
            if entries and (unknown := [link for link in row.get("links") or [] if link not in ids]):
                raise DataError(
                    f"{where}: the link {unknown[0]!r} names no entry of the knowledge base, whose ids look like "
                    f"{entries[0]['id']!r}. Correct the link or add the entry."
                )
