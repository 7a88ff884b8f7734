import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from kmine.models.grounded_spp import cpu_linear as classifier_linear
from kmine.models.kmine import cpu_linear
from tests.models.helpers import KINDS, assert_close, build, gradients, rows_for, run


@given(st.integers(1, 3), st.integers(1, 2), st.integers(1, 9), st.booleans())
@torch.no_grad()
def test_it_is_a_linear_layer(threads, rows, outputs, biased):
    torch.manual_seed(0)
    arguments = torch.randn(rows, 1, 5), torch.randn(outputs, 5), torch.randn(outputs) if biased else None
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    with cpu_linear.CpuLinear():
        result = F.linear(*arguments)
    torch.set_num_threads(before)
    assert_close(result, F.linear(*arguments))


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch has no oneDNN")
@pytest.mark.parametrize("checkpointing", [False, True])
@pytest.mark.parametrize("kind", [kind for kind in KINDS if not kind.endswith("gru")])
def test_onednn_changes_no_output_and_no_gradient(backbones, monkeypatch, kind, checkpointing):
    model, results = build(backbones, kind).train(), []
    if checkpointing:
        (getattr(model, "activation_checkpointing_enable", None) or model.gradient_checkpointing_enable)()
    for onednn in (False, True):
        for module in (cpu_linear, classifier_linear):
            monkeypatch.setattr(module, "PREFER_ONEDNN", onednn)
            monkeypatch.setattr(module, "LARGE_PRODUCT", 0)
        torch.manual_seed(0)
        with torch.profiler.profile() as profile:
            output = run(model, rows_for(kind))
        if not checkpointing:
            assert any(event.name == "aten::mkldnn_linear" for event in profile.events()) == onednn
        results.append((output.logits, gradients(model, output.loss)))
    assert_close(*results)
