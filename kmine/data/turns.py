"""What the readers of public dialogue corpora share."""

from collections.abc import Sequence

from kmine.data.schema import Notes, Row

NO_KNOWLEDGE = "no_passages_used"
Sentence = tuple[str, str]  # title, text


def titled(line: str) -> Sentence:
    title, _, text = line.rpartition("__knowledge__")
    return title.strip(), text.strip()


def alternating(utterances: Sequence[str]) -> list[tuple[str, str]]:
    """Roles for a history that ends with the user."""
    return [("user" if (len(utterances) - index) % 2 else "assistant", text) for index, text in enumerate(utterances)]


def turn(
    turn_id: str,
    history: Sequence[tuple[str, str]],
    pool: Sequence[Sentence],
    response: str,
    used: Sequence[Sentence],
    notes: Notes,
) -> list[Row]:
    """The turn as a row, or no row if too little is left of it. `used` is empty when no knowledge was used."""
    messages = [{"role": role, "content": text} for role, text in history if text.strip()]
    notes["empty utterances dropped from histories"] += len(history) - len(messages)
    notes["empty sentences dropped from pools"] += sum(not text.strip() for _, text in pool)
    pool = [(title, text) for title, text in pool if text.strip() and text != NO_KNOWLEDGE]
    if not (messages and pool and response.strip()):
        notes["turns dropped for lack of a history, pool or response"] += 1
        return []
    used = [sentence for sentence in used if sentence[1] != NO_KNOWLEDGE]
    gold = [index for index, sentence in enumerate(pool) if sentence in used]
    missing = bool(used) and not gold
    notes["turns kept although their pool lacks the gold"] += missing
    row = {
        "id": turn_id,
        "messages": messages,
        "documents": [{"title": title, "text": text} for title, text in pool],
        "response": response,
        "gold": None if missing else gold,
        "gold_text": " ".join(text for _, text in used) or None,
    }
    return [row]
