"""The package as a wheel, outside the checkout."""

import os
import shutil
import zipfile

import pytest

from tests.workshop import ROOT, python


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    shutil.copytree(ROOT, folder / "source", symlinks=True, ignore=shutil.ignore_patterns(".*", "*.egg-info", "runs"))
    python("-m", "build", "--wheel", "--no-isolation", "--outdir", folder, "source", folder=folder)
    [wheel] = folder.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(folder / "site")
    return folder / "site"


def test_wheel_holds_every_file(installed):
    for source, target in (
        (ROOT / "kmine", installed / "kmine"),
        (ROOT / "hub_configs", installed / "kmine/hub_configs"),
    ):
        for path in source.rglob("*.*"):
            if path.suffix != ".pyc" and path.parent.name != "shared":
                assert (target / path.relative_to(source)).read_bytes() == path.read_bytes()


@pytest.mark.skipif(not os.environ.get("KMINE_TEST_DEMO"), reason="KMINE_TEST_DEMO is not set; it downloads BART")
def test_demo_chooses_and_flags_correctly(installed, tmp_path):
    env = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    code = f"import kmine.cli; assert kmine.__file__.startswith('{installed}'); kmine.cli.main(['demo'])"
    printed = python("-c", code, folder=tmp_path, env=env | {"PYTHONPATH": str(installed)})
    first, second = (line for line in printed.splitlines() if line.startswith("  ["))
    assert "Soft feathers" in first
    assert "hollow trees" in second
    assert printed.index("TER-1") < printed.index("LTD-1")
    assert "CH-" not in printed
    assert "language" not in printed
