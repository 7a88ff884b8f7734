"""The DukeNet files (Meng et al. 2020), which hold the K-Mine paper's exact turns of both dialogue corpora."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from kmine.data.files import opened, read_lines
from kmine.data.schema import Conversion, DataError, Notes, Row, expecting
from kmine.data.turns import NO_KNOWLEDGE, alternating, titled, turn

SPLITS = {"train": "train", "dev": "validation", "test": "test"} | {
    f"{theirs}_{side}": f"{ours}_{side}"
    for theirs, ours in (("dev", "validation"), ("test", "test"))
    for side in ("seen", "unseen")
}


def read(answers: Path, notes: Notes) -> Conversion:
    """The corpus around the `.answer` file. Its gold ids make `.qrel` redundant."""
    queries = dict(read_fields(answers.with_suffix(".query"), 2))
    passages = {key: titled(text) for key, text in read_fields(answers.with_suffix(".passage"), 2)}
    if answers.stem == "wizard_of_wikipedia":
        passages["K_0"] = (NO_KNOWLEDGE, NO_KNOWLEDGE)
    pools = defaultdict(list)
    for query, _, passage, _ in read_fields(answers.with_suffix(".pool"), 4, separator=None):
        with expecting("a pool over the .passage file", f"{answers.with_suffix('.pool')}, query {query}"):
            pools[query].append(passages[passage])
    with expecting("a DukeNet .split file", answers.with_suffix(".split")):
        sides = {query: SPLITS[name.strip()] for query, name in read_fields(answers.with_suffix(".split"), 2)}
    lines = list(read_fields(answers, 4))
    notes["turns dropped, since the .split file does not name them"] += sum(line[1] not in sides for line in lines)

    def turns(split: str) -> Iterator[Row]:
        for earlier, query, gold, response in lines:
            if sides.get(query) == split:
                with expecting("an answer over the .query and .passage files", f"{answers}, query {query}"):
                    history = alternating([queries[key] for key in [*earlier.split(";"), query] if key])
                    used = [passages[key] for key in gold.split(";") if key]
                    # The files may list the gold first. Sorted, a pool's order says nothing about the label.
                    yield from turn(query, history, sorted(pools[query]), response, used, notes)

    return Conversion({split: turns(split) for split in SPLITS.values()})


def read_fields(path: Path, count: int, separator: str | None = "\t") -> Iterator[tuple]:
    with opened(path) as stream:
        for number, line in enumerate(read_lines(stream), 1):
            if line.strip():
                values = line.rstrip("\r\n").split(separator, count - 1)
                if len(values) < count:
                    raise DataError(f"line {number}: {len(values)} fields, not {count}. Use an unchanged copy.")
                yield tuple(values)
