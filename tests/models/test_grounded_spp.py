import random

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModelForSequenceClassification

from kmine.models import GroundedClassificationPipeline, GroundedSPPModel
from kmine.models.grounded_spp import encoded_base
from kmine.models.grounded_spp.phrase_selection import best_words, spread
from kmine.models.grounded_spp.words import split_words
from tests.models.helpers import CLASSIFICATION, assert_close, build, load_base, run, seeds
from tests.tiny import ENTRIES, LABELS, WORDS, classification_rows

every_kind = pytest.mark.parametrize("kind", CLASSIFICATION)
tuned = pytest.mark.parametrize("kind", ["spp-phrase", "spp-phrase-gru"])


def classifier(model, **options):
    return GroundedClassificationPipeline(model=model, processor=model.processor, device="cpu", **options)


@every_kind
def test_predictor_reads_only_the_highlight(backbones, kind):
    model = build(backbones, kind)

    @given(st.lists(st.sampled_from(WORDS), min_size=2, max_size=20), seeds)
    def check(words, seed):
        generator, batch = random.Random(seed), model.processor(" ".join(words))
        output = model(**batch)
        kept = output.highlight_mask[0].tolist()
        others = [word if keep else generator.choice(WORDS) for word, keep in zip(words, kept, strict=True)]
        assert_close(model.predict(**model.processor(" ".join(others)), highlight=output.highlight_mask), output.logits)
        changed = model.processor(" ".join("z" if keep else word for word, keep in zip(words, kept, strict=True)))
        assert not torch.allclose(model.predict(**changed, highlight=output.highlight_mask), output.logits)

    check()


@every_kind
def test_highlight_is_the_ungated_union_of_pairs_that_are_never_empty(backbones, kind):
    model = build(backbones, kind)

    @given(seeds, st.booleans())
    def check(seed, training):
        output = run(model.train(training), classification_rows(seed))
        assert torch.equal(output.highlight_mask, output.pair_highlight_mask.amax(1))
        assert (output.pair_highlight_mask.sum(-1) > 0.99).all()
        assert (output.knowledge_highlight_mask.sum(-1) > 0.99).all()

    check()


@tuned
def test_neither_size_nor_gaps_can_carry_the_label(backbones, kind):
    model = build(backbones, kind)

    @given(seeds, st.integers(1, 60))
    def check(seed, length):
        generator = random.Random(seed)
        texts = [generator.choices(WORDS, k=length) for _ in range(3)]
        output = run(model, [" ".join(words) for words in texts])
        budget = min(4 + 0.3 * length, length / 2)
        assert output.highlight_mask.sum(1).unique().tolist() == [pytest.approx(budget + 0.5, abs=0.51)]
        kept = [word for word, keep in zip(texts[0], output.highlight_mask[0], strict=True) if keep]
        closed_up = model.predict(**model.processor(" ".join(kept)), highlight=torch.ones(1, len(kept)))
        assert_close(closed_up[0], output.logits[0])

    check()


@every_kind
def test_order_of_entries_does_not_matter(backbones, kind):
    model, rows, order = build(backbones, kind), classification_rows(0), [2, 0, 3, 1]
    first = run(model, rows)
    second = run(load_base(model, [ENTRIES[index] for index in order]), rows)
    assert_close((second.loss, second.logits), (first.loss, first.logits))
    assert_close(second.knowledge_score, first.knowledge_score[:, order])
    assert_close(second.pair_highlight_mask, first.pair_highlight_mask[:, order])


@every_kind
def test_a_base_in_several_blocks_gives_the_same_outputs(backbones, kind, monkeypatch):
    model, rows = build(backbones, kind), classification_rows(0)
    whole = dict(run(model, rows))
    monkeypatch.setattr(encoded_base, "TOKENS_A_BLOCK", 16)
    assert len(load_base(model).encode_base().blocks) == 3
    assert_close(dict(run(model, rows)), whole)


@tuned
def test_labels_and_rationales_agree(backbones, kind):
    model = build(backbones, kind)
    label_of = {entry["id"]: entry["label"] for entry in ENTRIES}

    @given(seeds, st.floats(0, 1))
    def check(seed, link_threshold):
        rows = classification_rows(seed, 6)
        middle = run(model, rows).logits.sigmoid().mean(0).tolist()
        model.config.update({"label_thresholds": dict(zip(LABELS.values(), middle, strict=True))})
        model.config.link_threshold = link_threshold
        predictions = classifier(model)(rows)
        assert any(prediction["rationales"] for prediction in predictions)
        for prediction in predictions:
            labels = set(prediction["labels"])
            assert {label_of[rationale["id"]] for rationale in prediction["rationales"]} == labels - {"USE"}
            assert set(prediction["labels_without_entries"]) == labels & {"USE"}

    check()


def step_with_fused_optimizer(model):
    for weight in model.parameters():
        weight.grad = torch.ones_like(weight).normal_()
    torch.optim.AdamW(model.parameters(), 0.05, fused=True).step()


@every_kind
@pytest.mark.parametrize(
    "change",
    [
        step_with_fused_optimizer,
        lambda model: [weight.data.mul_(1.5) for weight in model.parameters()],
        lambda model: model.load_state_dict({name: -weight for name, weight in model.state_dict().items()}),
        lambda model: model.double(),
        lambda model: load_base(model, ENTRIES[::-1]),
    ],
)
def test_encoded_base_is_kept_but_never_stale(backbones, kind, change):
    model, rows = build(backbones, kind), classification_rows(0)
    with torch.no_grad():
        run(model, rows)
        kept = model.encoded[1]
        assert model.encode_base() is kept
        change(model)
        after = run(model, rows).knowledge_logits
        assert model.encoded[1] is not kept
        model.encoded = None
        assert torch.equal(after, run(model, rows).knowledge_logits)


def test_a_base_is_required_and_must_be_the_batchs(backbones):
    model = build(backbones, "spp-phrase")
    batch = model.processor(classification_rows(0))
    with pytest.raises(ValueError, match="another knowledge base"):
        load_base(model, ENTRIES[::-1])(**batch)
    model.knowledge = None
    with pytest.raises(ValueError, match="No knowledge base is loaded"):
        model(**batch)
    with pytest.raises(ValueError, match="knowledge=entries"):
        classifier(model)


@pytest.mark.parametrize(
    "entries, message",
    [
        ([], "1 to 50,000"),
        (["a"] * 50_001, "1 to 50,000"),
        (ENTRIES * 2, "Two entries"),
        ([" "], "no `text`"),
        (["a"] * 9999 + ["a" * 25_001], "over 25,000 characters"),
    ],
)
def test_bad_bases_are_refused(backbones, entries, message):
    with pytest.raises(ValueError, match=message):
        load_base(build(backbones, "spp-phrase"), entries)


def test_only_entries_added_after_training_get_the_bonus(backbones):
    model, rows = build(backbones, "spp-phrase", word_share=1.0), ["cat"]
    before = run(model, rows).knowledge_score
    load_base(model, [entry | {"id": f"old {entry['id']}"} for entry in ENTRIES[:3]]).record_knowledge()
    assert_close(run(load_base(model), rows).knowledge_score - before, torch.tensor([[0, 0, 0, 1.5]]))


def test_a_strong_window_is_kept_whole():
    scores, valid = torch.tensor([[[1.0, 0, 5, 0, 1, 1, 9]]]), torch.arange(7)[None, None] < 6
    assert best_words(spread(scores, valid), valid, torch.tensor(3)).flatten().tolist() == [0, 1, 1, 1, 0, 0, 0]


@given(seeds)
def test_no_entry_matches_a_comma_without_the_word_beside_it(backbones, seed):
    generator, model = random.Random(seed), build(backbones, "spp-phrase")
    output = run(model, [" , ".join(generator.choices(WORDS, k=12))])
    for pair in output.pair_highlight_mask[0]:
        for comma in range(1, 23, 2):
            if pair[comma] and output.highlight_mask[0, [comma - 1, comma + 1]].any():
                assert pair[[comma - 1, comma + 1]].any()


def test_an_entry_is_not_highlighted_for_words_that_fill_the_base(backbones):
    model = load_base(build(backbones, "spp-phrase"), ["the cat the the the the"] + ["the the the dog the the"] * 5)
    masks = run(model, ["the cat the cat the cat"]).knowledge_highlight_mask
    assert masks[0, 0].nonzero().flatten().tolist() == [1]


def test_unannotated_links_add_no_loss(backbones):
    model, [row] = build(backbones, "spp-phrase"), classification_rows(0, 1)
    assert run(model, [row | {"links": None}]).losses["knowledge"] == 0
    assert run(model, [row | {"links": []}]).losses["knowledge"] > 0


def test_fine_tunes_on_other_labels(backbones, tmp_path):
    build(backbones, "spp-phrase").save_pretrained(tmp_path)
    labels = {"id2label": {0: "pets", 1: "weather"}, "ignore_mismatched_sizes": True}
    model = load_base(AutoModelForSequenceClassification.from_pretrained(tmp_path, **labels), ["a cat", "rain"])
    output = run(model, [{"text": "the dog", "labels": ["pets"], "links": ["0"]}])
    assert output.logits.shape == (1, 2)
    assert output.loss.isfinite()
    with pytest.raises(ValueError, match="not among the model's"):
        run(model, [{"text": "the dog", "labels": ["LTD"]}])


def test_ordinary_and_tokenised_spellings_give_one_answer(backbones):
    model = build(backbones, "spp-phrase")
    model.config.word_share = 1.0
    ordinary = "Acme\u2019s sole discretion (see below) can't be \u201cwaived\u201d."
    first, second = classifier(model)(
        [ordinary, "acme 's sole discretion -lrb- see below -rrb- ca n't be `` waived '' ."]
    )
    assert first["scores"] == pytest.approx(second["scores"], abs=1e-5)
    assert first["highlight"] == [[0, len(ordinary)]]


@given(st.text())
def test_spans_are_ordered_and_inside_the_text(text):
    words, spans = split_words(text)
    edges = [edge for span in spans for edge in span]
    assert len(words) == len(spans)
    assert [0, *edges, len(text)] == sorted([0, *edges, len(text)])
    assert sum(c.isalnum() for start, end in spans for c in text[start:end]) == sum(c.isalnum() for c in text)


@every_kind
def test_a_text_longer_than_the_window_is_read_whole(backbones, kind):
    model = build(backbones, kind)
    first, second = (model.processor("the " * 400 + end) for end in ("cat", "dog"))
    everything = torch.ones(1, 401)
    assert model(**first).highlight_mask.shape == (1, 401)
    assert not torch.equal(model.predict(**first, highlight=everything), model.predict(**second, highlight=everything))


def test_gru_starts_from_a_file_of_word_vectors(tmp_path):
    (tmp_path / "vectors.txt").write_text("2 3\ncat 1 2 3\ndog -1 0.5 0\n")
    model = GroundedSPPModel.from_backbone(str(tmp_path / "vectors.txt"), gru=True, id2label=LABELS)
    model.save_pretrained(tmp_path / "model")
    loaded = AutoModelForSequenceClassification.from_pretrained(tmp_path / "model")
    vectors = loaded.get_input_embeddings()(loaded.processor("Dog cat unheard")["input_ids"])
    assert_close(vectors[0], torch.tensor([[-1, 0.5, 0], [1, 2, 3], [0, 1.25, 1.5]]))
