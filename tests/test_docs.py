import re
import shutil

from tests.hub import loopback_hub
from tests.workshop import ROOT, python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TINY_RECIPES = """
from kmine.training import recipes

read = recipes.read_settings
recipes.read_settings = lambda name: read(name) | {settings!r}[name]
"""


def test_every_snippet_runs(workshop, tmp_path):
    """In an empty folder, with tiny backbones and a loopback Hub."""
    snippets = [code for page in PAGES for code in re.findall(r"```python\n(.*?)```", page.read_text(), re.S)]
    settings = {recipe: workshop.settings(recipe) for recipe in ("grounded-spp", "kmine-base")}
    shutil.copytree(workshop.checkpoint("kmine-base"), tmp_path / "reply-model")
    code = TINY_RECIPES.format(settings=settings) + "".join(f"exec({snippet!r}, {{}})\n" for snippet in snippets)
    with loopback_hub() as hub:
        printed = python("-c", code, folder=tmp_path, env=hub.env)
        assert "model.safetensors" in hub.files("user/clause-model")
    assert "'rationales'" in printed
    assert "'no_knowledge'" in printed


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)
