"""A validation split for data that has none."""

import hashlib
import re
from collections import Counter
from typing import TYPE_CHECKING

from kmine.data.fields import spelling_key
from kmine.data.schema import DataError, logger

if TYPE_CHECKING:
    from datasets import Dataset

SHARE = 0.1
MAX_MEAN_TURNS = 50  # above this, ids such as "ticket-17" number rows, not the turns of a conversation


def hold_out(train: Dataset) -> tuple[Dataset, Dataset]:
    """Train and validation rows, with each group on one side. The order of the rows does not matter."""
    keys = [spelling_key(group or key) for group, key in zip(train["group"][:], natural_groups(train), strict=True)]
    sizes = Counter(keys)
    if len(sizes) < 2:
        raise DataError(
            "all training rows are of one group or conversation, so none can be held out. "
            "Add a validation file, or give the rows at least two values of 'group'."
        )
    order = sorted(sizes, key=lambda key: hashlib.sha256(key.encode()).digest())
    order.remove(max(order, key=sizes.__getitem__))  # the largest group always trains
    held, count = set(), 0
    for key in order:
        if count < SHARE * len(keys):
            held.add(key)
            count += sizes[key]
    logger.info(
        "Held out %d of %d training rows (%d of %d groups) to validate.", count, len(keys), len(held), len(sizes)
    )
    return (
        train.select([index for index, key in enumerate(keys) if key not in held], keep_in_memory=True),
        train.select([index for index, key in enumerate(keys) if key in held], keep_in_memory=True),
    )


def natural_groups(rows: Dataset) -> list[str]:
    """What keeps rows together without `group`: the same text, or the same conversation."""
    if "text" in rows.column_names:
        return rows["text"][:]
    matches = [re.fullmatch(r"(.+)[-_]\d+", row_id) for row_id in rows["id"][:]]
    prefixes = [match[1] for match in matches if match]
    if len(prefixes) == len(rows) and max(2, len(rows) / MAX_MEAN_TURNS) <= len(set(prefixes)) < len(rows):
        return prefixes
    # Every turn of a conversation holds its first exchange.
    turns = rows.select_columns(["messages", "response"])
    return [repr([*(message["content"] for message in row["messages"]), row["response"]][:2]) for row in turns]
