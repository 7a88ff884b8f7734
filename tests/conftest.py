import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=15, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
os.environ.setdefault("OMP_NUM_THREADS", "1")  # tiny models only lose by threads
if not os.environ.get("KMINE_TEST_CUDA"):  # the other tests compare bits, and start two processes
    os.environ["CUDA_VISIBLE_DEVICES"] = ""


@pytest.fixture(scope="session")
def shared_data():
    if not os.environ.get("KMINE_TEST_DATA"):
        pytest.skip("KMINE_TEST_DATA is not set")
    return Path(os.environ["KMINE_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def backbones(tmp_path_factory):
    from tests.tiny import save_backbones

    return save_backbones(tmp_path_factory.mktemp("backbones"))


@pytest.fixture(scope="session")
def workshop(backbones, tmp_path_factory):
    from tests.workshop import Workshop

    return Workshop(backbones, tmp_path_factory.mktemp("workshop"))
