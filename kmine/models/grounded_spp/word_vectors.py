"""Word vectors in the text format of GloVe, word2vec and fastText, as the GRU's vocabulary."""

from collections.abc import Iterator

import numpy as np
import torch
from tokenizers import Tokenizer, models
from torch import Tensor
from transformers import PreTrainedTokenizerFast

SPECIAL = {"pad_token": "[PAD]", "unk_token": "[UNK]"}


def vector_lines(path: str) -> Iterator[list[str]]:
    """`[word, numbers]` for each word's first line, without word2vec's header of two counts."""
    seen = set(SPECIAL.values())
    with open(path, encoding="utf-8-sig") as lines:
        for line in lines:
            fields = line.rstrip().split(" ", 1)
            if " " in fields[-1] and fields[0] not in seen:
                seen.add(fields[0])
                yield fields


def word_tokenizer(path: str) -> PreTrainedTokenizerFast:
    words = [*SPECIAL.values(), *(word for word, _ in vector_lines(path))]
    model = models.WordLevel({word: index for index, word in enumerate(words)}, SPECIAL["unk_token"])
    return PreTrainedTokenizerFast(tokenizer_object=Tokenizer(model), **SPECIAL)


def word_vectors(path: str) -> Tensor:
    """[V, E] in the tokenizer's order. Padding is zero, and an unknown word is the mean."""
    rows = [numbers for _, numbers in vector_lines(path)]
    if not rows:
        raise ValueError(f"{path} holds no word vectors. Each line must be a word and its numbers, between spaces.")
    size = rows[0].count(" ") + 1  # some of GloVe's words hold spaces, so count from the right
    vectors = torch.from_numpy(np.stack([np.array(row.split(" ")[-size:], dtype=np.float32) for row in rows]))
    return torch.cat([torch.zeros(1, size), vectors.mean(0, keepdim=True), vectors])
