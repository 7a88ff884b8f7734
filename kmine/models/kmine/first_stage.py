"""The paper's f_ret: a frozen sentence encoder and a small ranker, which shortlist a pool and give its prior."""

from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel

from .cpu_linear import cpu_linear
from .memo import Memo
from .overlap import WordOverlap
from .stamp import weights_stamp

SHARPNESS = 15.0  # match -> logit
NO_MATCH = 0.45  # a response that matches every document less than this used none of them
RECENT = 3  # utterances that the ranker sees one by one; it sees the rest pooled by speaker
SIGNALS = 4
FEATURES = SIGNALS * (RECENT + 4) + 5


class Evidence(NamedTuple):
    features: Tensor  # [B, m, FEATURES]
    teacher: Tensor  # [B, m], the response's logits; zeros without one
    valid: Tensor  # [B, m]


def history_features(cosine: Tensor, overlap: Tensor, vectors: Tensor, agent: Tensor) -> Tensor:
    """How each document stands to each utterance, latest first: [m, U] twice -> [m, SIGNALS * (RECENT + 4)]."""
    said = (SHARPNESS * (cosine + overlap)).softmax(0)  # was this document the utterance's source?
    near = vectors @ (vectors.T @ said)  # is it like the one that was?
    signals = torch.stack([cosine, overlap, said, near], -1)
    parts = [F.pad(signals, (0, 0, 0, RECENT))[:, :RECENT].flatten(1)]
    for speaker in (agent, ~agent):
        own = signals * speaker[:, None]
        parts += [own.amax(1), own.sum(1) / speaker.sum().clamp_min(1)]
    return torch.cat(parts, -1)


class Ranker(nn.Module):
    """Features -> prior logits. It corrects the cosine with the last utterance, and starts as that cosine."""

    def __init__(self) -> None:
        super().__init__()
        self.hidden = nn.Linear(FEATURES, 48)
        self.correction = nn.Linear(48, 1)

    def forward(self, features: Tensor, valid: Tensor) -> Tensor:
        correction = self.correction(F.gelu(self.hidden(3 * features.to(self.hidden.weight.dtype))))
        return (5 * features[..., 0] + correction[..., 0]).masked_fill(~valid, -torch.inf)


class FirstStage(nn.Module):
    def __init__(self, retriever: PreTrainedModel) -> None:
        super().__init__()
        self.retriever = retriever
        self.ranker = Ranker()
        self.memo = Memo()
        self.stamp: tuple[Any, ...] = ()
        self.sums: list[Any] = []

    def version(self) -> tuple[Any, ...]:
        """Stays the same when a resumed run loads the same weights again, so that it keeps the very same vectors."""
        if (stamp := weights_stamp(self.retriever)) != self.stamp:
            self.stamp, self.sums = stamp, [weight.sum().item() for weight in self.retriever.parameters()]
        device = self.retriever.device
        return self.sums, device, torch.is_autocast_enabled(device.type)

    def encode(self, keys: list[bytes]) -> list[Tensor]:
        vectors: dict[bytes, Tensor] = {}
        device, pending = self.retriever.device, sorted(keys, key=len)
        while pending:
            count = max(1, (512 if device.type == "cpu" else 32_768) * 8 // len(pending[-1]))
            chunk, pending = pending[-count:], pending[:-count]
            rows = [torch.tensor(np.frombuffer(key, np.int64)) for key in chunk]
            ids = pad_sequence(rows, batch_first=True, padding_value=-1).to(device)
            with cpu_linear(self.retriever.eval()):
                states = self.retriever(input_ids=ids.clamp_min(0), attention_mask=ids >= 0).last_hidden_state
            vectors.update(zip(chunk, F.normalize((states.float() * (ids >= 0)[..., None]).sum(1)), strict=True))
        return [vectors[key] for key in keys]

    def embed(self, texts: list[Tensor]) -> tuple[Tensor, ...]:
        """Unit vectors for each [n, S] block of ids. A text is encoded once while the weights stay the same."""
        keys = [row[row >= 0].tobytes() for block in texts for row in block.cpu().numpy()]
        vectors = self.memo.fetch(keys, self.encode, self.version())
        return torch.stack(vectors).split([len(block) for block in texts])

    @torch.no_grad()
    def evidence(
        self,
        valid: Tensor,
        document_ids: Tensor,
        utterance_ids: Tensor,
        agent_mask: Tensor,
        response_ids: Tensor | None,
    ) -> Evidence:
        """Compare each pool with its utterances and its response. A valid candidate without ids is "no knowledge"."""
        features, teacher = torch.zeros(*valid.shape, FEATURES), torch.full(valid.shape, SHARPNESS * NO_MATCH)
        features[..., -1] = 1
        features, teacher = features.to(valid.device), teacher.to(valid.device)
        pools = [pool[pool[:, 0] >= 0] for pool in document_ids]
        queries = [history[history[:, 0] >= 0] for history in utterance_ids]
        responses = [] if response_ids is None else list(response_ids[:, None])
        embedded, vocabulary = self.embed([*pools, *queries, *responses]), self.retriever.config.vocab_size
        with torch.autocast(valid.device.type, enabled=False):
            for turn, (pool, history) in enumerate(zip(pools, queries, strict=True)):
                vectors, count, shared = embedded[turn], len(pool), WordOverlap(pool, vocabulary)
                cosine, overlap = vectors @ embedded[len(pools) + turn].T, shared(history)
                features[turn, :count, :-5] = history_features(
                    cosine, overlap, vectors, agent_mask[turn, : len(history)] > 0
                )
                features[turn, :count, -5] = (pool >= 0).sum(1).log() - 3.3  # length
                features[turn, :count, -4] = vectors @ vectors.mean(0)  # centrality
                features[turn, :, -3], features[turn, :, -2] = 1 / len(history), np.log(min(len(history), 12)) / 2
                features[turn, :count, -1] = 0
                if responses:
                    match = vectors @ embedded[2 * len(pools) + turn].T + shared(responses[turn])
                    teacher[turn, :count] = SHARPNESS * match[:, 0]
        return Evidence(features, (teacher * bool(responses)).masked_fill(~valid, -torch.inf), valid)


def teaching_logits(teacher: Tensor, gold: Tensor | None) -> Tensor:
    """The gold candidates in a turn that has them, and else those that the response matches."""
    if gold is None:
        return teacher
    return torch.where(gold.any(-1, keepdim=True), torch.where(gold, 0.0, -1e4), teacher)


def shortlist(prior: Tensor, size: int, teacher: Tensor | None) -> Tensor:
    """[B, m] mask of the best by the prior; in training, of the teacher's pick and rivals drawn from the prior.

    Rivals drawn from the prior cancel it in the softmax, so the scorer learns only what the prior misses.
    """
    keys = prior.detach()
    if teacher is not None:
        keys = (keys - torch.empty_like(keys).exponential_().log()).scatter(1, teacher.argmax(1)[:, None], torch.inf)
    best = keys.topk(min(size, keys.shape[1])).indices
    return torch.zeros_like(keys, dtype=torch.bool).scatter(1, best, True) & prior.isfinite()


def teacher_loss(scores: Tensor, teacher: Tensor) -> Tensor:
    """[B] cross-entropy against the teacher, over the candidates that have a score."""
    scored = scores.isfinite()
    target = teacher.masked_fill(~scored, -torch.inf).softmax(-1)
    return -(target * scores.log_softmax(-1).masked_fill(~scored, 0)).sum(-1)
