"""Transformers models that show which knowledge they used. Importing this registers them with the Auto classes."""

import importlib
from typing import Any

import wrapt

# Registration waits for Transformers, so that `kmine --help` and `kmine.data` never import torch.
wrapt.register_post_import_hook(lambda _: importlib.import_module("kmine.models"), "transformers")


def __getattr__(name: str) -> Any:
    if name.startswith(("KMine", "Grounded")):
        return getattr(importlib.import_module("kmine.models"), name)
    raise AttributeError(f"module 'kmine' has no attribute {name!r}")
