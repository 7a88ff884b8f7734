"""The public corpora, converted into data-only Hub datasets."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import orjson

from kmine.data import dukenet, holle, hub, tos, wow
from kmine.data.cards import dataset_card
from kmine.data.download import Remote, download, find, unpacked
from kmine.data.rows import normalised
from kmine.data.schema import Conversion, DataError, Notes, Task, report
from kmine.data.storage import cached, staged, write_rows

VERSION = 1  # of the conversions: raise it when their rows change, so that cached ones are made again


@dataclass(frozen=True)
class Source:
    task: Task
    read: Callable[[Path, Notes], Conversion]
    remotes: list[Remote]
    dukenet_file: str | None = None
    licensed: bool = True


CORPORA = {
    "wow": Source("dialogue", wow.read, wow.REMOTES, "wizard_of_wikipedia.answer"),
    "holle": Source("dialogue", holle.read, holle.REMOTES, "holl_e.answer", licensed=False),
    "tos100": Source("classification", tos.read, tos.REMOTES),
}


def export(
    corpus: str, output: str | Path, *, source: str | Path | None = None, push_to_hub: str | None = None
) -> dict[str, int]:
    """Write a corpus as a Hub dataset into the new or empty folder `output`, and count the rows of each split.

    `source` is a local copy, as a folder, file or archive; without it the corpus is downloaded.
    """
    import pyarrow.parquet as pq

    corpus, output = corpus.lower(), Path(output).expanduser().resolve()
    if corpus not in CORPORA:
        raise DataError(f"unknown corpus {corpus!r}. Choose one of {', '.join(CORPORA)}.")
    if output.exists() and (output.is_file() or any(output.iterdir())):
        raise DataError(f"{output} exists and is not an empty folder. Choose another, or remove it first.")
    if source and not (source := Path(source).expanduser()).exists():
        raise DataError(f"{source}: no such file or folder. Name a local copy of the corpus.")
    with staged(output) as folder:
        if source:
            convert(corpus, unpacked(Path(source), folder.parent / "source"), folder)
        else:
            shutil.copytree(converted(corpus), folder, dirs_exist_ok=True)
    if push_to_hub:
        hub.push(output, push_to_hub, private=not CORPORA[corpus].licensed)
    return {path.stem: pq.read_metadata(path).num_rows for path in sorted(output.glob("*.parquet"))}


def converted(corpus: str) -> Path:
    """The corpus in the cache, downloaded and converted the first time."""

    def build(folder: Path) -> None:
        try:
            download(CORPORA[corpus].remotes, source := folder.parent / "source")
            convert(corpus, source, folder)
        except DataError as error:
            raise DataError(
                f"{error}\nTry again, or get a copy and run `kmine data {corpus} --source PATH --output DIR`."
            ) from error

    return cached(f"corpora/{corpus}-{VERSION}", build)


def convert(corpus: str, source: Path, folder: Path) -> None:
    spec, notes, counts = CORPORA[corpus], Notes(), {}
    answers = spec.dukenet_file and find(source, spec.dukenet_file)
    conversion = dukenet.read(answers, notes) if answers else spec.read(source, notes)
    for split, rows in conversion.splits.items():
        records = ((f"{source}, {split} row {row['id']}", row) for row in rows)
        checked = normalised(records, spec.task, "train", notes)
        if count := write_rows(checked, folder / f"{split}.parquet", f"Converting {split}"):
            counts[split] = count
    if not counts:
        raise DataError(f"{source}: holds no usable rows. Use an unchanged copy of the corpus.")
    if conversion.knowledge:
        # `load_dataset` reads all configs in one format, and a pipeline reads JSON Lines without `datasets`.
        write_rows(conversion.knowledge, folder / "knowledge" / "train.parquet", "Converting the knowledge base")
        base = b"".join(orjson.dumps(entry) + b"\n" for entry in conversion.knowledge)
        for config in {Path(split).parent for split in counts}:  # so that each config's folder is DATA by itself
            (folder / config / "knowledge.jsonl").write_bytes(base)
    (folder / "README.md").write_text(dataset_card(corpus, counts, conversion.knowledge, notes), "utf-8")
    report(corpus, notes)
