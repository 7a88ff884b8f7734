"""Limits on input, well above real use. Past one, a reader refuses at once."""

from kmine.data.schema import DataError

MAX_FILE_BYTES = 16 * 2**30  # a file of rows, which is streamed
MAX_ROW_BYTES = 128 * 2**20  # one row, or a file that is read whole
MAX_PROSE_BYTES = 16 * 2**20  # a contract or document in text or Markdown
MAX_MESSAGES = 2_000  # in one conversation

# The processors have the same three limits.
MAX_TEXT_CHARS = 100_000  # one message, document, clause or entry
MAX_POOL_SIZE = 100_000  # documents of one turn
MAX_BASE_SIZE = 50_000  # entries of a knowledge base


def check_limit(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise DataError(f"over the limit of {limit:,} {what}. Split it or shorten it.")
