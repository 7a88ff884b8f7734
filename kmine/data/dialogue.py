"""Dialogue rows, checked and normalised."""

import reprlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from kmine.data import fields, limits
from kmine.data.schema import DataError, Notes, Row

COLUMNS = ("messages", "documents")
ROLES = ("user", "assistant", "system")


def is_conversation(row: Row) -> bool:
    """A whole conversation keeps its answers in its messages."""
    return all(fields.is_blank(row.get(column)) for column in ("response", "gold", "gold_text"))


def turn(row: Row, notes: Notes) -> Row:
    pool = documents(row["documents"])
    references = fields.items(row.get("references"), "'references'")
    return {
        "id": row["id"],
        "group": fields.name(row.get("group"), "'group'"),
        "messages": [message for message, _ in messages(row["messages"], notes)],
        "documents": pool,
        "response": fields.optional_text(row.get("response"), "'response'"),
        "gold": gold(row.get("gold"), len(pool)),
        "gold_text": fields.optional_text(row.get("gold_text"), "'gold_text'"),
        "references": [fields.text(text, "a reference") for text in references] if references else None,
    }


def conversation_turns(row: Row, notes: Notes) -> Iterator[Row]:
    """One turn for each assistant message that has something to answer."""
    spoken, pool = messages(row["messages"], notes), documents(row["documents"])
    history = [message for message, _ in spoken]
    replies = [index for index, message in enumerate(history) if index and message["role"] == "assistant"]
    if not replies:
        raise DataError("no 'response', and no assistant reply in 'messages'. Add the answer to learn or score.")
    notes["opening assistant messages used as history only"] += history[0]["role"] == "assistant"
    notes["closing user messages dropped for lack of a reply"] += len(history) - 1 - replies[-1]
    for number, index in enumerate(replies):
        reply, raw = spoken[index]
        yield {
            "id": f"{row['id']}-{number}",
            "group": fields.name(row.get("group"), "'group'") or row["id"],
            "messages": history[:index],
            "documents": pool,
            "response": reply["content"],
            "gold": gold(raw.get("gold"), len(pool)),
            "gold_text": fields.optional_text(raw.get("gold_text"), "'gold_text'"),
            "references": None,
        }


def messages(value: Any, notes: Notes) -> list[tuple[Row, Row]]:
    """Each message beside its raw form. Plain text is one user message."""
    found = fields.items(value, "'messages'") or []
    if isinstance(value, str) and found == [value]:
        found = [{"role": "user", "content": value}]
    limits.check_limit(len(found), limits.MAX_MESSAGES, "messages in a conversation")
    result = []
    for index, item in enumerate(found):
        raw = fields.record(item, f"message {index}", "role", "content")
        role = fields.spelling_key(str(raw["role"]))
        if role not in ROLES:
            raise DataError(f"message {index} has the unknown role {reprlib.repr(raw['role'])}. Use user or assistant.")
        if role == "system":
            notes["system messages dropped, since the models take no instructions"] += 1
        else:
            result.append(({"role": role, "content": fields.text(raw["content"], f"message {index}")}, raw))
    if not result:
        raise DataError("'messages' is empty. Add at least one user message, such as the topic.")
    return result


def documents(value: Any) -> list[Row]:
    pool = fields.items(value, "'documents'", "\r\n")
    if not pool:
        raise DataError("'documents' is empty. Add at least one document to choose from.")
    limits.check_limit(len(pool), limits.MAX_POOL_SIZE, "documents in a pool")
    return [item if is_normal(item) else document(item, f"document {index}") for index, item in enumerate(pool)]


def is_normal(item: Any) -> bool:
    """A short cut past `document`, for corpora that hold millions."""
    if type(item) is not dict or tuple(item) != ("title", "text") or type(item["title"]) is not str:
        return False
    text = item["text"]
    return type(text) is str and len(text) + len(item["title"]) < limits.MAX_TEXT_CHARS // 2 and bool(text.strip())


def document(item: Any, what: str) -> Row:
    raw = {"text": item} if isinstance(item, str) else fields.record(item, what, "text")
    title = fields.optional_text(raw.get("title"), f"the title of {what}")
    text = fields.text(raw["text"], what)
    if title:  # the model reads the two as one text
        limits.check_limit(len(f"{title} : {text}"), limits.MAX_TEXT_CHARS, f"characters in {what} with its title")
    return {"title": title or "", "text": text}


def gold(value: Any, size: int) -> list[int] | None:
    found = fields.names(value, "'gold'")
    return None if found is None else fields.distinct(gold_index(item, size) for item in found)


def gold_index(item: str, size: int) -> int:
    with suppress(ValueError):
        if (number := float(item)).is_integer() and 0 <= number < size:  # spreadsheets write 1.0 and 1E+00
            return int(number)
    raise DataError(
        f"'gold' holds {reprlib.repr(item)}, but the {size} documents are numbered 0 to {size - 1}. "
        "Use one of those numbers, or [] for none."
    )
