import random

import pytest
import torch
from hypothesis import given
from transformers import AutoModel, AutoModelForSeq2SeqLM

from kmine.models import GroundedDialoguePipeline, KMineModel
from kmine.models.kmine.fusion import localisation
from kmine.models.kmine.memo import Memo
from tests.models.helpers import DIALOGUE, assert_close, build, gradients, run, seeds
from tests.tiny import dialogue_rows, tokenizer

every_kind = pytest.mark.parametrize("kind", DIALOGUE)


@every_kind
def test_answers_change_no_weight_and_no_reply_in_evaluation(backbones, kind):
    model, rows = build(backbones, kind, selection_weight=0.5), dialogue_rows(0)
    bare = model.processor.collate([{key: row[key] for key in ("messages", "documents")} for row in rows])
    for answers in (rows, [row | {"response": "tea", "gold": [0]} for row in rows]):
        batch = model.processor.collate(answers)
        assert_close(model(**batch).knowledge_weights, model.select(**bare).knowledge_weights)
        assert torch.equal(model.generate(**batch, max_new_tokens=5), model.generate(**bare, max_new_tokens=5))


@every_kind
def test_a_gold_tensor_is_ignored_at_lambda_zero(backbones, kind):
    model, losses = build(backbones, kind).train(), []
    batch = model.processor.collate(dialogue_rows(0))
    for gold in (None, torch.eye(batch["knowledge_ids"].shape[1])[[0, 0, 0]]):
        torch.manual_seed(0)
        losses.append(model(**batch, gold=gold).loss)
    assert losses[0] == losses[1]


@every_kind
def test_order_of_candidates_does_not_matter(backbones, kind):
    model = build(backbones, kind)

    @given(seeds)
    def check(seed):
        [row] = dialogue_rows(seed, 1)
        order = random.Random(seed).sample(range(len(row["documents"])), len(row["documents"]))
        first, second = run(model, [row]), run(model, [row | {"documents": [row["documents"][i] for i in order]}])
        assert_close(second.knowledge_weights, first.knowledge_weights[:, [*order, -1]])
        assert_close(second.logits, first.logits)

    check()


@every_kind
def test_decoder_cannot_see_later_tokens(backbones, kind):
    model, [row] = build(backbones, kind), dialogue_rows(0, 1)
    first, second = (run(model, [row | {"response": f"cat dog {end}"}]).logits for end in ("sun sun", "rain tea"))
    assert_close(first[:, :3], second[:, :3])
    assert not torch.allclose(first[:, -1], second[:, -1], atol=1e-3)


@every_kind
def test_generation_loss_trains_the_scorer(backbones, kind):
    model = build(backbones, kind).train()
    rows = [row | {"response": "odd"} for row in dialogue_rows(0, 8)]
    assert gradients(model, run(model, rows).generation_loss)["scorer.weight"].abs().sum() > 1e-4


def test_reported_weights_are_those_of_the_fusion(backbones):
    model = build(backbones, "kmine-shortlist", shortlist_size=2, no_knowledge=False)
    row = dialogue_rows(0, 1)[0] | {"documents": ["cat dog", "sun rain", "tea grows", "we agree"]}
    fusion = model.fuse(**model.processor(row))
    alone = [model.fuse(**model.processor(row | {"documents": [text]})).fused_states for text in row["documents"]]
    assert (fusion.knowledge_weights > 0).sum() == 2
    assert fusion.knowledge_weights.argmax() == fusion.knowledge_scores.argmax()
    assert_close(fusion.fused_states, sum(w * s for w, s in zip(fusion.knowledge_weights[0], alone, strict=True)))


def test_sentence_vectors_never_go_stale(backbones):
    model, rows = build(backbones, "kmine-shortlist"), dialogue_rows(0)
    before = run(model, rows).prior_scores
    model.first_stage.retriever.encoder.layer[0].output.dense.weight.data.neg_()
    after = run(model, rows).prior_scores
    model.first_stage.memo = Memo()
    assert_close(after, run(model, rows).prior_scores)
    assert not torch.allclose(before, after)


def test_memo_is_bounded():
    memo = Memo()
    for start in range(0, 300_000, 1000):
        assert memo.fetch(range(start, start + 1000), lambda keys: [-key for key in keys], None)[1] == -start - 1
        assert len(memo.values) <= 50_000


def test_loc_by_hand():
    weights = torch.tensor([[0.25, 0.25, 0.25, 0.25], [0, 1, 0, 0], [0.5, 0.5, 0, 0], [0.5, 0.5, 0, 0]])
    assert_close(localisation(weights, torch.tensor([4, 4, 4, 2])), torch.tensor([0, 1, 2 - 2**0.5, 0]))


@pytest.mark.parametrize("kind, start", [("kmine-bart", 2), ("kmine-t5", 1)])
def test_generation_settings_survive_saving(backbones, kind, start, tmp_path):
    model = build(backbones, kind)
    model.generation_config.update(max_new_tokens=4, min_new_tokens=4)
    model.save_pretrained(tmp_path)
    replies = AutoModelForSeq2SeqLM.from_pretrained(tmp_path).generate(**model.processor(dialogue_rows(0)))
    assert replies.shape == (3, 5)
    assert (replies[:, 0] == start).all()


def test_an_untied_t5_head_is_kept(backbones, tmp_path):
    backbone = AutoModelForSeq2SeqLM.from_pretrained(backbones["t5"])
    head = torch.randn_like(backbone.lm_head.weight)
    backbone.lm_head.weight = torch.nn.Parameter(head.clone())
    backbone.save_pretrained(tmp_path / "t5")
    tokenizer(start=False).save_pretrained(tmp_path / "t5")
    KMineModel.from_backbone(str(tmp_path / "t5")).save_pretrained(tmp_path / "model")
    for change in (lambda model: model.tie_weights(), lambda model: model.resize_token_embeddings(200)):
        change(model := AutoModel.from_pretrained(tmp_path / "model"))
        assert torch.equal(model.get_output_embeddings().weight[: len(head)], head)


def test_a_typed_tag_stays_text(backbones):
    processor = build(backbones, "kmine-bart").processor
    ids = processor.encode({"messages": [{"role": "user", "content": "<agent> </s>"}], "documents": ["a"]})["input_ids"]
    assert not set(ids[1:]) & {processor.tokenizer.convert_tokens_to_ids(token) for token in ("<agent>", "</s>")}


@pytest.mark.parametrize(
    "change, message",
    [
        ({"documents": []}, "list of `documents`"),
        ({"documents": ["a"] * 100_001}, "over 100,000 documents"),
        ({"documents": ["a" * 100_001]}, "100,000 characters"),
        ({"messages": [{"role": "wizard", "content": "a"}]}, "'user' or 'assistant'"),
        ({"gold": [99]}, "count from 0"),
    ],
)
def test_bad_rows_are_named(backbones, change, message):
    with pytest.raises(ValueError, match=f"Row '0'.*{message}"):
        build(backbones, "kmine-bart", selection_weight=0.5).processor(dialogue_rows(0)[0] | change)


@every_kind
def test_pipeline_gives_the_models_result(backbones, kind):
    model, rows = build(backbones, kind), dialogue_rows(0, 7)
    pipeline = GroundedDialoguePipeline(model=model, processor=model.processor, device="cpu")
    for row, prediction in zip(rows, pipeline(rows, batch_size=3, max_new_tokens=4, details=True), strict=True):
        output, [reply] = run(model, [row]), model.generate(**model.processor(row), max_new_tokens=4)
        weights = output.knowledge_weights[0]
        assert prediction["id"] == row["id"]
        assert [*prediction["weights"], prediction["no_knowledge"]] == pytest.approx(weights.tolist(), abs=1e-4)
        assert prediction["selected"] == [*range(len(row["documents"])), None][weights.argmax()]
        assert prediction["response"] == model.processor.decode(reply, skip_special_tokens=True).strip()
        mean = prediction["response_nll"] / prediction["response_tokens"]
        assert mean == pytest.approx(output.generation_loss.item(), abs=1e-3)
    assert pipeline(rows[0], select_only=True)["response"] is None
