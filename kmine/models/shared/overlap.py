import torch
import torch.nn.functional as F
from torch import Tensor


class WordOverlap:
    """Cosines of token sets, each token weighted by its rarity among these [m, S] documents. Padding is -1."""

    def __init__(self, documents: Tensor, vocabulary: int) -> None:
        tokens = (documents + 1).sort(1).values
        first = tokens.diff(dim=1, prepend=torch.zeros_like(tokens[:, :1])) > 0
        self.tokens, self.offsets = tokens[first], F.pad(first.sum(1).cumsum(0), (1, -1))
        self.rarity = ((len(tokens) + 1) / (self.tokens.bincount(minlength=vocabulary + 1) + 0.5)).log()
        self.weights = F.normalize(self.rarity[tokens] * first, dim=1)[first]

    def __call__(self, queries: Tensor) -> Tensor:
        """[U, S'] ids -> [m, U]."""
        slots = queries.to(self.rarity.device) + 1
        bags = self.rarity.new_zeros(len(slots), len(self.rarity)).scatter(1, slots, self.rarity[slots] * (slots > 0))
        table = F.normalize(bags).T.contiguous()
        cosines = F.embedding_bag(self.tokens, table, self.offsets, mode="sum", per_sample_weights=self.weights)
        return cosines.to(queries.device)
