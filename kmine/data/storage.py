"""Rows as Arrow batches, and folders that appear whole or not at all."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tqdm.auto import tqdm

from kmine.data.schema import DataError, Row

BATCH_ITEMS = 30_000  # rows, messages and documents held in Python at once


def arrow_schema(columns: Iterable[str]) -> Any:
    import pyarrow as pa

    text = pa.string()
    lists = {
        "messages": pa.struct({"role": text, "content": text}),
        "documents": pa.struct({"title": text, "text": text}),
        "gold": pa.int32(),
    } | dict.fromkeys(("references", "labels", "links"), text)
    return pa.schema({column: pa.list_(lists[column]) if column in lists else text for column in columns})


def write_rows(rows: Iterable[Row], path: Path, description: str) -> int:
    """Stream rows into a Parquet or Arrow file and count them. No rows, no file."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    batches, count = batched(tqdm(rows, description, unit=" rows", delay=2)), 0
    if (first := next(batches, None)) is None:
        return 0
    schema = arrow_schema(first[0])
    path.parent.mkdir(exist_ok=True)
    parquet = path.suffix == ".parquet"
    with pq.ParquetWriter(path, schema, compression="zstd") if parquet else pa.ipc.new_stream(path, schema) as writer:
        for batch in chain([first], batches):
            writer.write_table(pa.Table.from_pylist(batch, schema))
            count += len(batch)
    return count


def batched(rows: Iterable[Row]) -> Iterator[list[Row]]:
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        size += 1 + len(row.get("documents", ())) + len(row.get("messages", ()))
        if size >= BATCH_ITEMS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """A folder that becomes `target` only once the block has finished. Its parent is scratch space."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=f".{target.name}.partial-", dir=target.parent) as scratch:
            (folder := Path(scratch, "result")).mkdir()
            yield folder
            folder.replace(target)
    except OSError as error:
        raise DataError(f"{target}: cannot be written ({error}). Check the path and the free space.") from error


def cached(key: str, build: Callable[[Path], object]) -> Path:
    """The cache folder `key`, which `build` fills the first time. Processes that run together share one build."""
    from filelock import FileLock
    from huggingface_hub import constants

    target = Path(constants.HF_ASSETS_CACHE, "kmine", key)
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{target}.lock"):
            for abandoned in target.parent.glob(f".{target.name}.partial-*"):
                shutil.rmtree(abandoned)
            if not target.exists():
                with staged(target) as folder:
                    build(folder)
    return target
