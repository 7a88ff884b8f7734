"""Words and their spans, the same for ordinary text and for its Penn Treebank spelling."""

import itertools
import re
import unicodedata
from collections.abc import Iterable

Span = tuple[int, int]

LETTER = r"(?:(?!-[lr][rsc]b-)[^\W\u3040-\u9fff]|[\u0300-\u036f\xad])"
WORD = re.compile(
    rf"""-[lr][rsc]b- | `` | '' | --+ | \.\.\.
    | can(?=not\b) | {LETTER}+(?=n['\u2019]t\b) | n['\u2019]t\b | ['\u2019](?:s|re|ve|ll|d|m)\b
    | {LETTER}+(?:[-./](?![lr][rsc]b-){LETTER}+)*
    | [^\s\x00-\x1f\u200b-\u200f\ufeff]""",
    re.IGNORECASE | re.VERBOSE,
)
SPELLINGS = {
    **dict(zip(("-lrb-", "-rrb-", "-lsb-", "-rsb-", "-lcb-", "-rcb-"), "()[]{}", strict=True)),
    **dict.fromkeys(("``", "''", "\u201c", "\u201d", "\u201e", "\xab", "\xbb"), '"'),
    **dict.fromkeys(("`", "\u2018"), "'"),
    **dict.fromkeys(("\u2013", "\u2014", "---"), "--"),
}


def split_words(text: str) -> tuple[list[str], list[Span]]:
    """Lower-cased words in one spelling, and where each stands in `text`."""
    matches = list(WORD.finditer(text))
    words = [unicodedata.normalize("NFKC", match[0]).lower().replace("\u2019", "'") for match in matches]
    return [SPELLINGS.get(word, word) for word in words], [match.span() for match in matches]


def phrases(spans: list[Span], kept: Iterable[float]) -> list[list[int]]:
    """One `[start, end]` for each run of kept words."""
    runs = itertools.groupby(zip(spans, kept, strict=False), key=lambda word: word[1] > 0.5)
    return [[run[0][0][0], run[-1][0][1]] for run in (list(words) for keep, words in runs if keep)]
