"""The published K-Mine against its literal implementation."""

import pytest
import torch
from hypothesis import given

from kmine.models.kmine import bart, encoding
from tests.models.helpers import assert_close, build, gradients, run, seeds
from tests.reference import kmine as paper
from tests.tiny import dialogue_rows


@pytest.fixture(autouse=True, scope="module")
def small_chunks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(encoding.TOKENS_A_CHUNK, "cpu", 150)
        yield


@pytest.mark.parametrize("kind", ["kmine-bart", "kmine-t5"])
@pytest.mark.parametrize("fusion", ["softmax", "mean", "max"])
@pytest.mark.parametrize("selection_weight", [0.0, 0.5])
def test_outputs_and_gradients(backbones, kind, fusion, selection_weight):
    model = build(backbones, kind, fusion=fusion, selection_weight=selection_weight, slot_size=8).train()

    @given(seeds)
    def check(seed):
        rows = dialogue_rows(seed)
        rows[0]["gold"] = None
        batch = paper.collate(model.processor.tokenizer, rows, slot=8)
        loss, logits, weights = paper.forward(model.backbone, model.scorer, batch, fusion, selection_weight)
        output = run(model, rows)
        assert_close((output.loss, output.logits, output.knowledge_weights), (loss, logits, weights))
        assert_close(model.select(**model.processor.collate(rows)).knowledge_weights, weights)
        assert_close(gradients(model, output.loss), gradients(model, loss))

    check()


@pytest.mark.parametrize("kind", ["kmine-bart", "kmine-t5"])
@pytest.mark.parametrize("options", [{}, {"num_beams": 3, "num_return_sequences": 2}, {"do_sample": True}])
def test_replies(backbones, kind, options):
    model, rows = build(backbones, kind), dialogue_rows(1)
    torch.manual_seed(0)
    replies = model.generate(**model.processor.collate(rows), max_new_tokens=6, **options)
    torch.manual_seed(0)
    batch = paper.collate(model.processor.tokenizer, rows)
    assert torch.equal(replies, paper.generate(model.backbone, model.scorer, batch, max_new_tokens=6, **options))


@pytest.mark.parametrize("selection_weight", [0.0, 0.5])
def test_sampled_gradient_is_unbiased(backbones, selection_weight, monkeypatch):
    """One uniform number decides the sample, so a grid over it integrates the gradient."""
    model = build(backbones, "kmine-bart", selection_weight=selection_weight, sampled_candidates=2).train()
    model.scorer.weight.data *= 0.1
    rows, draws = dialogue_rows(3, 2), []
    batch = paper.collate(model.processor.tokenizer, rows)

    def flat(loss):
        return torch.cat([g.flatten() for name, g in gradients(model, loss).items() if "encoder.layers" in name])

    exact = flat(paper.forward(model.backbone, model.scorer, batch, "softmax", selection_weight)[0])
    for offset in (torch.arange(100) + 0.5) / 100:
        monkeypatch.setattr(torch, "rand", lambda _, offset=offset: offset)
        draws.append(flat(run(model, rows).loss))
    errors = torch.stack(draws) - exact
    assert errors.norm(dim=1).mean() > 0.2 * exact.norm()
    assert errors.mean(0).norm() < 0.03 * exact.norm()


def test_recomputation_sees_the_same_dropout(backbones, monkeypatch):
    model, results = build(backbones, "kmine-bart").train(), []
    model.config.backbone.dropout = model.config.backbone.attention_dropout = 0.3
    for checkpoint in (encoding.checkpoint, lambda function, *inputs, **_: function(*inputs)):
        monkeypatch.setattr(encoding, "checkpoint", checkpoint)
        torch.manual_seed(0)
        results.append(gradients(model, run(model, dialogue_rows(0)).loss))
    assert_close(*results)
    assert run(model, dialogue_rows(0)).loss != run(model, dialogue_rows(0)).loss


def test_dropout_keeps_its_rate_and_the_mean():
    torch.manual_seed(0)
    dropped = bart.dropout(torch.ones(200_001), 0.1)
    assert (dropped == 0).float().mean() == pytest.approx(0.1, abs=0.003)
    assert dropped.mean() == pytest.approx(1, abs=0.003)
