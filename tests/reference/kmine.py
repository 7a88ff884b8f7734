"""K-Mine as the paper writes it: a padded [batch, m, length] tensor through the stock model."""

import torch
import torch.nn.functional as F
from torch.nn.utils.rnn import pad_sequence
from transformers.modeling_outputs import BaseModelOutput

TAGS = {"user": "<user>", "assistant": "<agent>"}


def collate(tokenizer, rows, slot=32, history=3, utterance=48):
    def ids(text):
        return tokenizer(text, add_special_tokens=False)["input_ids"]

    bos = [] if tokenizer.bos_token_id is None else [tokenizer.bos_token_id]
    turns, labels = [], []
    for row in rows:
        said = [
            [tokenizer.convert_tokens_to_ids(TAGS[message["role"]]), *ids(message["content"])][:utterance]
            for message in row["messages"][-history:]
        ]
        context = [token for tokens in said for token in tokens]
        last = [0] * (slot + len(context) - len(said[-1])) + [1] * len(said[-1])
        texts = [" : ".join(filter(None, (d["title"], d["text"]))) for d in row["documents"]] + ["no_passages_used"]
        options = [((bos or [tokenizer.pad_token_id]) + tokens)[:slot] for tokens in ids(texts)]
        turns.append(([option + [-1] * (slot - len(option)) + context for option in options], last))
        labels.append(torch.tensor([*bos, *ids(row["response"]), tokenizer.eos_token_id]))
    shape = len(rows), max(len(sequences) for sequences, _ in turns), max(len(last) for _, last in turns)
    tokens, last_utterance, gold = torch.full(shape, -1), torch.zeros(shape[::2]), torch.zeros(shape[:2])
    for index, (row, (sequences, last)) in enumerate(zip(rows, turns, strict=True)):
        tokens[index, : len(sequences), : len(last)] = torch.tensor(sequences)
        last_utterance[index, : len(last)] = torch.tensor(last)
        if row.get("gold") is not None:
            gold[index, row["gold"] or len(row["documents"])] = 1
    return {
        "input_ids": tokens.masked_fill(tokens < 0, tokenizer.pad_token_id),
        "mask": tokens >= 0,
        "last_utterance": last_utterance,
        "labels": pad_sequence(labels, batch_first=True, padding_value=-100),
        "gold": gold,
    }


def fuse(backbone, scorer, batch, fusion="softmax"):
    """Scores, weights, fused states and their mask."""
    mask, valid = batch["mask"], batch["mask"].any(-1)
    encoded = backbone.get_encoder()(input_ids=batch["input_ids"].flatten(0, 1), attention_mask=mask.flatten(0, 1))
    states = encoded.last_hidden_state.unflatten(0, valid.shape)
    last = batch["last_utterance"][:, None, :, None]
    scores = scorer(torch.cat([states[:, :, 0], (states * last).sum(2) / last.sum(2)], -1))[..., 0]
    scores = scores.masked_fill(~valid, -torch.inf)
    if fusion == "softmax":
        weights, used = scores.softmax(-1), valid
    elif fusion == "mean":
        weights, used = valid / valid.sum(-1, keepdim=True), valid
    else:
        used = F.one_hot(scores.argmax(-1), scores.shape[-1]).bool()
        weights = used.float()
    fused = (weights[..., None, None] * mask[..., None] * states).sum(1)
    return scores, weights, fused, (mask & used[..., None]).any(1).long()


def forward(backbone, scorer, batch, fusion="softmax", selection_weight=0.0):
    """Loss, logits and weights."""
    scores, weights, fused, mask = fuse(backbone, scorer, batch, fusion)
    output = backbone(
        encoder_outputs=BaseModelOutput(last_hidden_state=fused),
        attention_mask=mask,
        labels=batch["labels"],
        use_cache=False,
    )
    loss = (1 - selection_weight) * output.loss
    if selection_weight:
        bce = F.binary_cross_entropy(scores.softmax(-1), batch["gold"], reduction="none").sum(-1)
        loss = loss + selection_weight * (bce * batch["gold"].any(-1)).mean()
    return loss, output.logits, weights


@torch.no_grad()
def generate(backbone, scorer, batch, **options):
    _, _, fused, mask = fuse(backbone, scorer, batch)
    return backbone.generate(encoder_outputs=BaseModelOutput(last_hidden_state=fused), attention_mask=mask, **options)
