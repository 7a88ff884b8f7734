"""The untrained sentence embedder that both models are compared with."""

import torch
from transformers import AutoModel, AutoTokenizer

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def mean_pool(encoder, batch):
    mask = batch["attention_mask"][..., None]
    return (encoder(**batch).last_hidden_state * mask).sum(1) / mask.sum(1)


@torch.no_grad()
def embed(texts):
    """Text -> unit vector."""
    tokenizer, encoder = AutoTokenizer.from_pretrained(MINILM), AutoModel.from_pretrained(MINILM)
    texts, vectors = sorted(set(texts), key=lambda text: (len(text), text)), {}
    for start in range(0, len(texts), 32):
        chunk = texts[start : start + 32]
        pooled = mean_pool(encoder, tokenizer(chunk, padding=True, truncation=True, return_tensors="pt"))
        vectors.update(zip(chunk, torch.nn.functional.normalize(pooled, dim=-1), strict=True))
    return vectors
