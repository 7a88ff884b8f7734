import math

import torch
from hypothesis import given
from hypothesis import strategies as st

from kmine.models.kmine.processing_kmine import pad
from kmine.models.shared.overlap import WordOverlap
from tests.models.helpers import assert_close

texts = st.lists(st.lists(st.integers(0, 7), min_size=1, max_size=6), min_size=1, max_size=5)


@given(texts, texts)
def test_it_is_the_cosine_of_weighted_token_sets(documents, queries):
    def vector(text):
        counts = [sum(token in document for document in documents) for token in range(8)]
        weights = [(token in text) * math.log((len(documents) + 1) / (n + 0.5)) for token, n in enumerate(counts)]
        return torch.tensor(weights) / math.hypot(*weights)

    expected = torch.tensor([[vector(document) @ vector(query) for query in queries] for document in documents])
    assert_close(WordOverlap(pad(documents, -1), 8)(pad(queries, -1)), expected)
