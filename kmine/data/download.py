"""A public corpus's own files, downloaded or found in a local copy."""

import shutil
import tarfile
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from kmine.data.schema import DataError, logger


@dataclass(frozen=True)
class Remote:
    name: str
    url: str
    sha256: str | None = None


def download(remotes: Iterable[Remote], folder: Path) -> None:
    import pooch

    pooch.get_logger().setLevel("WARNING")
    for remote in remotes:
        logger.info("Downloading %s", remote.url)
        try:
            downloader = pooch.HTTPDownloader(progressbar=True, chunk_size=2**20, timeout=60)
            path = pooch.retrieve(remote.url, remote.sha256, remote.name, folder, downloader=downloader)
        except (OSError, ValueError) as error:
            raise DataError(f"the download of {remote.url} failed: {error}") from error
        unpacked(Path(path), folder)


def unpacked(path: Path, folder: Path) -> Path:
    """`folder`, with the archive `path` unpacked into it. Any other path is returned as it is."""
    if not path.name.endswith((".tgz", ".tar.gz", ".tar", ".zip")):
        return path
    logger.info("Unpacking %s", path.name)
    try:
        shutil.unpack_archive(path, folder, filter=None if path.suffix == ".zip" else "data")
    except (shutil.ReadError, tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
        raise DataError(f"{path}: a broken archive ({error}). Download it again.") from error
    return folder


def find(source: Path, *patterns: str) -> Path | None:
    """The one file at or under `source` that matches the first pattern to match any."""
    for pattern in patterns:
        paths = sorted(source.rglob(pattern)) if source.is_dir() else [source] * source.match(pattern)
        if len(paths) > 1:
            raise DataError(f"{source}: both {paths[0]} and {paths[1]} could be meant. Name a folder that holds one.")
        if paths:
            return paths[0]
    return None
