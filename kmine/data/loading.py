"""DATA, in any of its forms, as checked splits."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import orjson

from kmine.data.classification import check_agreement
from kmine.data.corpora import CORPORA, converted
from kmine.data.fields import spelling_key
from kmine.data.files import opened
from kmine.data.folders import local_files
from kmine.data.hub import hub_files
from kmine.data.rows import Purpose, read_knowledge, stream_rows
from kmine.data.schema import DataError, Notes, Row, Task, located, logger, report
from kmine.data.storage import cached, write_rows
from kmine.data.validation import hold_out

if TYPE_CHECKING:
    from datasets import Dataset, DatasetDict

HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*(/[\w.-]+)?(@\S+)?")


@dataclass
class Corpus:
    """Checked splits and their knowledge base. `dataset_id` and `revision` (a commit) are set for a Hub dataset."""

    splits: DatasetDict
    knowledge: list[Row] | None = None
    dataset_id: str | None = None
    revision: str | None = None


def load(data: str | Path, task: Task, *, knowledge: str | Path | None = None, make_validation: bool = False) -> Corpus:
    """Read and check a corpus name, Hub dataset, folder or file.

    `knowledge` replaces the data's own base. With `make_validation`, a `train` and a `validation` split exist
    afterwards.
    """
    files, dataset_id, revision = locate(data, task)
    base = files.pop("knowledge", None)
    entries = read_knowledge(knowledge) if knowledge else read_knowledge(*base) if base else None
    if make_validation and "train" not in files:
        raise DataError(f"{data}: no train split, only {', '.join(files)}. Add a file named train.")

    # Selection can be scored without responses, so only rows that may be trained on need them.
    trains = make_validation or len(files) > 1
    splits = {
        name: read_split(paths, task, "train" if trains and not name.startswith("test") else "evaluate")
        for name, paths in files.items()
    }
    if task == "classification":
        if len({tuple(split.column_names) for split in splits.values()}) > 1:
            raise DataError(f"{data}: some files have 'label' and others 'labels'. Use the same column in all.")
        check_agreement({str(files[name][0]): split for name, split in splits.items()}, entries)
    warn_of_shared_groups(data, splits)

    if make_validation and "validation" not in splits:
        if "validation_seen" in splits:
            splits["validation"] = splits.pop("validation_seen")
        else:
            with located(data):
                splits["train"], splits["validation"] = hold_out(splits["train"])

    from datasets import DatasetDict

    return Corpus(DatasetDict(splits), entries, dataset_id, revision)


def locate(data: str | Path, task: Task) -> tuple[dict[str, list[Path]], str | None, str | None]:
    """The files by split, then the Hub dataset and commit they came from. A path that exists wins over a name."""
    path = Path(data).expanduser()
    name, _, config = str(data).lower().partition("/")
    if not path.exists() and name in CORPORA and not Path(name).exists():
        if CORPORA[name].task != task:
            raise DataError(f"{name} is a {CORPORA[name].task} corpus, and this model does {task}. Choose other data.")
        path = (root := converted(name)) / config
        if not path.is_dir():
            choices = [name, *(f"{name}/{fold.name}" for fold in sorted(root.glob("fold_*")))]
            raise DataError(f"{data}: no such config. Choose one of {', '.join(choices)}.")
    if path.is_dir():
        return local_files(path), None, None
    if path.exists():
        return {"train": [path]}, None, None
    if HUB_ID.fullmatch(str(data)) and not re.search(r"\.(jsonl?|gz|parquet|[ct]sv|txt)$", str(data), re.IGNORECASE):
        return hub_files(str(data))
    raise DataError(
        f"{data}: no such file or folder. Give a path, a Hub id (owner/name) or one of {', '.join(CORPORA)}."
    )


def read_split(paths: list[Path], task: Task, purpose: Purpose) -> Dataset:
    """Checked rows, memory-mapped from a cache that is keyed by the files' content and the readers' code."""
    digest = hashlib.sha256(f"{task} {purpose}".encode())
    for path in [*paths, *sorted(Path(__file__).parent.glob("*.py"))]:
        with opened(path), path.open("rb") as stream:
            digest.update(repr(path.suffixes).encode() + hashlib.file_digest(stream, "sha256").digest())

    def build(folder: Path) -> None:
        notes = Notes()
        write_rows(stream_rows(paths, task, purpose, notes), folder / "rows.arrow", f"Checking {paths[0].name}")
        (folder / "notes.json").write_bytes(orjson.dumps(notes))

    folder = cached(f"rows/{digest.hexdigest()[:32]}", build)
    report(paths[0], orjson.loads((folder / "notes.json").read_bytes()))

    from datasets import Dataset

    return Dataset.from_file(str(folder / "rows.arrow"))


def warn_of_shared_groups(data: str | Path, splits: dict[str, Dataset]) -> None:
    groups = {
        name: {spelling_key(group) for group in split["group"][:] if group}
        for name, split in splits.items()
        if "text" in split.column_names
    }
    trained = groups.pop("train", set())
    for name, held in groups.items():
        if shared := sorted(held & trained):
            logger.warning("%s: groups in both train and %s, such as %r: %d", data, name, shared[0], len(shared))
