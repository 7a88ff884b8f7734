"""Datasets on the Hugging Face Hub, in and out."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from kmine.data import limits
from kmine.data.folders import assign_files
from kmine.data.schema import DataError, located


@contextmanager
def hub_errors(message: str) -> Iterator[None]:
    try:
        yield
    except DataError:
        raise
    except Exception as error:  # the client's transport errors share no public base class
        cause = next(filter(None, str(error).splitlines()), type(error).__name__)
        raise DataError(f"{message} The Hub client said: {cause}") from error


def hub_files(data: str) -> tuple[dict[str, list[Path]], str, str]:
    """The files of `owner/name[/config][@revision]` by split, then the dataset's id and commit."""
    from huggingface_hub import HfApi, constants, snapshot_download

    address, _, revision = data.partition("@")
    owner, name, *config = address.split("/", 2)
    dataset_id = f"{owner}/{name}"
    snapshot = partial(snapshot_download, dataset_id, repo_type="dataset", revision=revision or None)
    with hub_errors(f"{data}: no such file or folder, and no Hub dataset to be had. Check the name and your login."):
        if constants.HF_HUB_OFFLINE:
            root = Path(snapshot(ignore_patterns="*"))  # the cache holds only the files that were needed
            sizes = {path.relative_to(root).as_posix(): 0 for path in root.rglob("*")}
        else:
            info = HfApi().dataset_info(dataset_id, revision=revision or None, files_metadata=True)
            sizes = {file.rfilename: file.size or 0 for file in info.siblings or []}
        found = assign_files(sizes, data, *config)
        wanted = [name for names in found.values() for name in names]
        for name in wanted:
            with located(f"{data}, {name}"):
                limits.check_limit(sizes[name], limits.MAX_FILE_BYTES, "bytes in a file")
        root = Path(snapshot(allow_patterns=wanted))
    return {split: [root / name for name in names] for split, names in found.items()}, dataset_id, root.name


def push(folder: Path, dataset_id: str, *, private: bool) -> None:
    from huggingface_hub import HfApi

    api = HfApi()
    with hub_errors(f"{dataset_id}: the upload failed, but {folder} is complete. Check the name and your login."):
        repo = api.create_repo(dataset_id, repo_type="dataset", private=private or None, exist_ok=True).repo_id
        if private and not api.dataset_info(repo).private:
            raise DataError(f"{repo} is public, and this corpus states no licence. Name a new or private dataset.")
        api.upload_folder(repo_id=repo, repo_type="dataset", folder_path=folder, commit_message="Add the corpus")
