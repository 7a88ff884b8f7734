import pytest
from huggingface_hub import constants


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    """A private cache, here and in subprocesses."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(folder))
    monkeypatch.setenv("HF_ASSETS_CACHE", str(folder))
    return folder / "kmine"
