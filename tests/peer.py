"""pyhighlights' GroundedSPP, built to the sizes of one of ours."""

from functools import cache
from pathlib import Path

import pyhighlights
import torch
from cinnamon.registry import Registry
from pyhighlights.components.models.data import InputData
from pyhighlights.configurations import keys


@cache
def registry():
    Registry.build(directory=Path(pyhighlights.__file__).parent)
    return Registry


def peer_inputs(batch, classes=None, links=None):
    counts = batch["word_ids"].amax(1, keepdim=True) + 1
    mask = (torch.arange(counts.max(), device=counts.device) < counts).float()
    return InputData(
        features=batch["input_ids"],
        mask=mask,
        sample_ids=torch.arange(len(mask)),
        y_true=torch.zeros(len(mask), dtype=torch.long) if classes is None else classes,
        highlight_true=torch.full_like(mask, -1),
        word_ids=batch["word_ids"],
        attention_mask=batch["attention_mask"],
        knowledge_true=links,
    )


def build_peer(model, encoder):
    """With the same encoder and base as `model`, and weights of its own."""
    config = model.config
    if config.backbone is None:
        backbone, key = keys.GRU_BACKBONE, keys.GRU_GROUNDED
        sizes = {"vocab_size": config.vocab_size, "embedding_dim": config.embedding_size}
        sizes |= {"hidden_size": config.gru_size, "freeze_embeddings": config.freeze_embeddings}
    else:
        backbone, key, sizes = keys.TRANSFORMER_BACKBONE, keys.TRANSFORMER_GROUNDED, {"pretrained_model_card": encoder}
    for name, value in sizes.items():
        setattr(registry().retrieve_configuration(backbone), name, value)
    peer = registry().from_key(key)
    peer.load_knowledge(peer_inputs(vars(model.knowledge)))
    return peer
