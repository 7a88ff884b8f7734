import gc
import random

import pytest
import torch

from tests.models.helpers import build, rows_for, run


def live_bytes():
    gc.collect()
    return sum(item.untyped_storage().nbytes() for item in gc.get_objects() if type(item) is torch.Tensor)


@pytest.mark.parametrize("kind", ["kmine-bart", "kmine-shortlist", "spp-published", "spp-phrase"])
def test_ever_changing_lengths_hold_steady_memory(backbones, kind):
    model, generator, held = build(backbones, kind).train(), random.Random(0), []
    if kind == "kmine-shortlist":
        model.first_stage.memo.size = 100
    for _ in range(2):
        for _ in range(30):
            run(model, rows_for(kind, generator.random(), generator.randint(1, 4))).loss.backward()
        held.append(live_bytes())
    assert held[1] < held[0] + 50_000
