"""Which files of a folder or Hub dataset are its splits and its knowledge base."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from kmine.data.files import ROW_FORMATS, file_format
from kmine.data.schema import DataError, logger

SHARD = r"-\d+-of-\d+(-\w+)?"
SPLIT_FILE = re.compile(
    r"(?P<split>train|validation|valid|val|dev|test|knowledge)(?P<part>_seen|_unseen|_multi_reference)?"
    rf"({SHARD})?\.\w+(\.gz)?"
)
ALIASES = {"valid": "validation", "val": "validation", "dev": "validation"}


def assign_files(names: Iterable[str], where: object, config: str = "") -> dict[str, list[str]]:
    """File names by split, with the base under `knowledge`. `config` is a sub-folder that holds the splits."""
    found: dict[str, list[str]] = defaultdict(list)
    ignored = []
    for name in sorted(names):
        folder, kind = str(PurePosixPath(name).parent), file_format(Path(name))
        match = SPLIT_FILE.fullmatch(PurePosixPath(name).name.lower())
        is_base = match and "knowledge" in (match["split"], folder)
        if kind not in (*ROW_FORMATS, ".txt" if is_base else None):
            continue
        at_home = folder in ((config,) if config else (".", "data"))
        if match and (at_home or (is_base and folder in (".", "knowledge"))):
            split = ALIASES.get(match["split"], match["split"]) + (match["part"] or "")
            split = ("knowledge" if at_home else "shared") if is_base else split
            found[split].append(name)
        elif at_home:
            ignored.append(name)
    if shared := found.pop("shared", None):
        found.setdefault("knowledge", shared)
    for files in found.values():
        if len(files) > 1 and not all(re.search(SHARD, name) for name in files):
            raise DataError(f"{where}: {' and '.join(files)} are the same split. Keep one.")
    if not found.keys() - {"knowledge"}:
        raise DataError(
            f"{where}: no file is named train, validation or test ({', '.join(ROW_FORMATS)}). Rename the files, name "
            "one file or one config's sub-folder, or convert a public corpus with `kmine data CORPUS --source PATH`."
        )
    if ignored:
        logger.warning("%s: files not named after a split, and so not read: %s", where, ", ".join(ignored))
    return dict(sorted(found.items(), key=lambda item: (item[0] != "train", item[0].startswith("test"), item[0])))


def local_files(folder: Path) -> dict[str, list[Path]]:
    paths = [path for pattern in ("*", "data/*", "knowledge/*") for path in folder.glob(pattern) if path.is_file()]
    found = assign_files([path.relative_to(folder).as_posix() for path in paths], folder)
    return {split: [folder / name for name in names] for split, names in found.items()}
