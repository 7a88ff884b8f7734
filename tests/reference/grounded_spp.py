"""GroundedSPP as its specification writes it, with the [B, M, T, 2D] tensors and a loop over texts."""

import torch
import torch.nn.functional as F
from torch.nn.utils.rnn import pad_sequence


def encode(encoder, ids, keep):
    """One text's subwords, without padding: [S] -> [S, D]."""
    if hasattr(encoder, "gru"):
        return encoder.norm(encoder.gru(encoder.embedding(ids) * keep[:, None])[0])
    return encoder.backbone(input_ids=ids[None], attention_mask=keep[None].detach() > 0.5).last_hidden_state[0]


def pool(encoder, states, mask):
    if hasattr(encoder, "gru"):
        return states.masked_fill(mask[..., None] < 0.5, -torch.inf).amax(-2)
    return (states * mask[..., None]).sum(-2) / mask.sum(-1, keepdim=True)


def texts(batch):
    columns = batch["input_ids"], batch["word_ids"], batch["attention_mask"].bool()
    return [(ids[real], words[real]) for ids, words, real in zip(*columns, strict=True)]


def word_states(encoder, batch):
    rows = []
    for ids, words in texts(batch):
        states = encode(encoder, ids, torch.ones(len(ids)))
        rows.append(torch.stack([states[words == word].mean(0) for word in range(words.max() + 1)]))
    return pad_sequence(rows, batch_first=True), pad_sequence([torch.ones(len(row)) for row in rows], batch_first=True)


def sample(logits, training):
    return F.gumbel_softmax(logits, hard=True)[..., 1] if training else logits.argmax(-1).float()


def select(model, states, other):
    """[B, M, T, D] and [B, M, D] -> [B, M, T, 2]."""
    selector = model.selector
    conditioned = torch.cat([states, other[:, :, None].expand_as(states)], -1)
    return F.linear(conditioned, torch.cat([selector.word.weight, selector.other.weight], 1), selector.word.bias)


def highlight(logits, valid, training):
    mask, chance = sample(logits, training) * valid, logits.softmax(-1)[..., 1]
    margin = (logits[..., 1] - logits[..., 0]).masked_fill(valid == 0, -torch.inf)
    best = (F.one_hot(margin.argmax(-1), mask.shape[-1]) + (chance - chance.detach())) * valid
    return torch.where(mask.sum(-1, keepdim=True) < 0.5, best, mask)


def forward(model, batch, targets, links):
    config, encoder, base = model.config, model.encoder, vars(model.knowledge)
    (k, k_valid), (x, x_valid) = word_states(encoder, base), word_states(encoder, batch)
    B, M = len(x), len(k)
    x_pooled, k_pooled = pool(encoder, x, x_valid), pool(encoder, k, k_valid)
    x, k = x[:, None].expand(B, M, -1, -1), k[None].expand(B, M, -1, -1)
    h = highlight(select(model, x, k_pooled[None].expand(B, M, -1)), x_valid[:, None], model.training)
    g = highlight(select(model, k, x_pooled[:, None].expand(B, M, -1)), k_valid[None], model.training)
    u, v = pool(encoder, x, h), pool(encoder, k, g)
    comparer = model.selector.comparer
    link_logits = comparer.output(F.gelu(comparer.hidden(torch.cat([u, v, u - v, u * v], -1))))
    union, pooled = h.amax(1), []
    for (ids, words), kept in zip(texts(batch), union, strict=True):
        keep = torch.where(words < 0, 1.0, kept[words])
        pooled.append(pool(encoder, encode(encoder, ids, keep), keep))
    logits, gate = model.classifier(torch.stack(pooled)), sample(link_logits, model.training)
    pairs = x_valid[:, 1:]
    loss = (
        F.binary_cross_entropy_with_logits(logits, targets)
        + config.sparsity_weight * (union.sum() / x_valid.sum() - config.word_share).abs()
        + config.contiguity_weight * ((union[:, 1:] - union[:, :-1]).abs() * pairs).sum() / pairs.sum().clamp_min(1)
        + config.knowledge_weight * F.cross_entropy(link_logits.flatten(0, 1), links.flatten())
        + config.knowledge_sparsity_weight * (gate.mean() - config.knowledge_share).abs()
    )
    return {
        "loss": loss,
        "logits": logits,
        "highlight_mask": union,
        "knowledge_logits": link_logits,
        "knowledge_mask": gate,
        "pair_highlight_mask": h,
        "knowledge_highlight_mask": g,
    }
