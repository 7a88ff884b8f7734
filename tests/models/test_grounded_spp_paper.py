"""The published GroundedSPP against its literal implementation, and against pyhighlights."""

import pytest
import torch
from hypothesis import given

from tests.models.helpers import assert_close, build, gradients, run, seeds
from tests.reference import grounded_spp as paper
from tests.tiny import ENTRIES, LABELS, classification_rows


def link_matrix(rows):
    return torch.tensor([[entry["id"] in row["links"] for entry in ENTRIES] for row in rows]).long()


@pytest.mark.parametrize(
    "kind, encoder", [("spp-published", "bert"), ("spp-published", "roberta"), ("spp-published-gru", "bert")]
)
@pytest.mark.parametrize("training", [False, True])
def test_outputs_and_gradients(backbones, kind, encoder, training, monkeypatch):
    model = build(backbones, kind, encoder=encoder, knowledge_sparsity_weight=0.5).train(training)

    def noise(tensor):
        """The same for a word whichever way round the pairs are laid out."""
        last = torch.arange(tensor.shape[-2] * 2).view(-1, 2)
        return tensor.copy_((last * 0.7).sin() + 1.1)

    monkeypatch.setattr(torch.Tensor, "exponential_", noise)

    @given(seeds)
    def check(seed):
        rows = classification_rows(seed)
        targets = torch.tensor([[label in row["labels"] for label in LABELS.values()] for row in rows]).float()
        expected = paper.forward(model, model.processor.collate(rows), targets, link_matrix(rows))
        output = run(model, rows)
        assert_close({name: output[name] for name in expected}, expected)
        if training:
            assert_close(gradients(model, output.loss), gradients(model, expected["loss"]))

    check()


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")  # the peer's own
@pytest.mark.parametrize("kind", ["spp-published", "spp-published-gru"])
def test_evaluation_matches_pyhighlights(backbones, kind):
    from tests.peer import build_peer, peer_inputs

    model = build(backbones, kind, id2label={0: "fair", 1: "LTD"}, problem_type="single_label_classification")
    model.config.word_share = 0.15
    peer, selector = build_peer(model, backbones["bert"]).eval(), model.selector
    if kind.endswith("gru"):
        for theirs, ours in {"embedding": "embedding", "encoder": "gru", "layer_norm": "norm"}.items():
            getattr(peer.selector_backbone, theirs).load_state_dict(getattr(model.encoder, ours).state_dict())
    both = torch.cat([selector.word.weight, selector.other.weight], 1)
    peer.selectors[0].selector[0].load_state_dict({"weight": both, "bias": selector.word.bias})
    peer.comparer.comparer[0].load_state_dict(selector.comparer.hidden.state_dict())
    peer.comparer.comparer[2].load_state_dict(selector.comparer.output.state_dict())
    peer.predictor.predictor[0].load_state_dict(model.classifier.state_dict())

    @given(seeds)
    def check(seed):
        rows = [row | {"label": int("LTD" in row["labels"])} for row in classification_rows(seed)]
        batch = model.processor.collate(rows)
        inputs = peer_inputs(batch, torch.tensor([row["label"] for row in rows]), link_matrix(rows))
        output, expected = model(**batch), peer(inputs)
        assert_close(output.logits, expected.class_logits[:, 0])
        for name in output.keys() - {"loss", "losses", "logits", "predicted", "highlight_logits"}:
            assert_close(output[name], getattr(expected, name)[:, 0])
        assert_close(output.highlight_logits[inputs.mask > 0], expected.highlight_logits[:, 0][inputs.mask > 0])
        assert_close(output.loss, peer.compute_loss(inputs, expected)[0])
        assert_close(model.faithfulness(batch, output), peer.faithfulness(inputs, expected))

    check()
