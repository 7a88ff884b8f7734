"""CUDA against the CPU. Run it alone: `KMINE_TEST_CUDA=1 pytest tests/test_cuda.py`."""

import math

import pytest
import torch
from torch.utils._pytree import tree_flatten

from kmine import training
from kmine.models import GroundedClassificationPipeline, GroundedDialoguePipeline
from tests.models.helpers import DIALOGUE, KINDS, assert_close, build, gradients, rows_for
from tests.workshop import KINDS_OF_RECIPE, weights

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU and KMINE_TEST_CUDA=1")


@pytest.fixture(autouse=True)
def full_precision():
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


def batch_for(model, rows):
    return {name: values.to(model.device) for name, values in model.processor.collate(rows).items()}


@pytest.mark.parametrize("kind", KINDS)
def test_outputs_and_gradients_match_the_cpus(backbones, kind):
    model = build(backbones, kind)
    for seed in range(4):
        results = []
        for device in ("cpu", "cuda"):  # one model, so that nothing it keeps may stay on the other device
            output = model.to(device)(**batch_for(model, rows_for(kind, seed)))
            results.append((dict(output), gradients(model, output.loss)))
        assert_close(*results, check_device=False, atol=1e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_predictions_match_the_cpus(backbones, kind):
    model, results = build(backbones, kind), []
    pipeline = GroundedDialoguePipeline if kind in DIALOGUE else GroundedClassificationPipeline
    for device in ("cpu", "cuda"):
        predict = pipeline(model=model, processor=model.processor, device=device)
        results.append(tree_flatten(predict(rows_for(kind, count=12), details=True)))
    assert results[0][1] == results[1][1]
    assert results[0][0] == pytest.approx(results[1][0], abs=1e-3)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("kind", KINDS)
def test_half_precision_trains_and_predicts(backbones, kind, dtype):
    model = build(backbones, kind).cuda().train()
    batch = batch_for(model, rows_for(kind))
    with torch.autocast("cuda", dtype):
        loss = model(**batch).loss
    assert all(gradient.isfinite().all() for gradient in gradients(model, loss).values())
    with torch.no_grad():
        assert model.eval().to(dtype)(**batch).logits.isfinite().all()


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("recipe", KINDS_OF_RECIPE)
def test_recipes_train_in_half_precision(workshop, recipe, precision, tmp_path):
    metrics = workshop.train(recipe, tmp_path, **{"bf16": False, precision: True})
    assert all(map(math.isfinite, metrics.values()))
    assert {weight.dtype for weight in weights(tmp_path).values()} == {torch.float32}
    knowledge = None if recipe.startswith("kmine") else workshop.knowledge
    assert training.load_pipeline(tmp_path, knowledge).device.type == "cuda"
