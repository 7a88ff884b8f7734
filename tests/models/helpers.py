from functools import partial

import torch
from hypothesis import strategies as st

from kmine.models import GroundedSPPModel, KMineModel
from tests.tiny import ENTRIES, LABELS, classification_rows, dialogue_rows

seeds = st.integers(0, 10**6)
assert_close = partial(torch.testing.assert_close, atol=1e-4, rtol=1e-4)
DIALOGUE = ("kmine-bart", "kmine-t5", "kmine-shortlist")
CLASSIFICATION = ("spp-published", "spp-published-gru", "spp-phrase", "spp-phrase-gru")
KINDS = (*DIALOGUE, *CLASSIFICATION)


def build(backbones, kind, **settings):
    """A tiny model in evaluation mode, with its base loaded and no head left at zero."""
    torch.manual_seed(0)
    if kind in DIALOGUE:
        retriever = backbones["bert"] if kind == "kmine-shortlist" else None
        model = KMineModel.from_backbone(backbones["t5" if kind == "kmine-t5" else "bart"], retriever, **settings)
    else:
        backbone, gru = backbones[settings.pop("encoder", "bert")], kind.endswith("gru")
        settings = {"selector": kind.split("-")[1], "id2label": LABELS, "gru_size": 8, "word_share": 0.3} | settings
        model = GroundedSPPModel.from_backbone(backbone, gru, **settings)
        load_base(model)
    with torch.no_grad():
        for name, weight in model.named_parameters():
            if not any(part in name for part in ("backbone", "retriever", "encoder")):
                weight.normal_(std=0.3)
    return model.eval()


def load_base(model, entries=ENTRIES):
    if hasattr(model, "load_knowledge"):
        model.load_knowledge(model.processor.load_knowledge(entries))
    return model


def rows_for(kind, seed=0, count=4):
    return (dialogue_rows if kind in DIALOGUE else classification_rows)(seed, count)


def run(model, rows):
    return model(**model.processor.collate(rows))


def gradients(model, loss):
    model.zero_grad()
    loss.backward()
    weights = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    return {name: torch.zeros_like(w) if w.grad is None else w.grad.clone() for name, w in weights.items()}
