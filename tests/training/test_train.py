import json
import math

import pytest
import torch
from huggingface_hub import ModelCard
from transformers import AutoModel

from kmine import training
from kmine.reports.loc import plot_loc
from kmine.training.first_stage import scale_scorer
from kmine.training.recipes import load_recipe, parse_settings, recipe_names
from kmine.training.rows import repeat_flagged
from kmine.training.thresholds import best_threshold
from kmine.training.trainer import parameter_groups, set_length, training_arguments
from tests.tiny import ENTRIES, classification_rows, dialogue_rows
from tests.workshop import DIALOGUE_RECIPES, KINDS_OF_RECIPE, weights, write_rows


def config_of(checkpoint):
    return json.loads((checkpoint / "config.json").read_text())


@pytest.mark.parametrize("recipe", DIALOGUE_RECIPES)
def test_no_recipe_reads_gold(workshop, recipe, tmp_path):
    for split, seed, count in ("train", 0, 24), ("validation", 1, 9):
        write_rows(tmp_path / "data" / f"{split}.jsonl", [row | {"gold": None} for row in dialogue_rows(seed, count)])
    workshop.train(recipe, tmp_path / "model", tmp_path / "data")
    torch.testing.assert_close(weights(tmp_path / "model"), weights(workshop.checkpoint(recipe)), rtol=0, atol=0)


@pytest.mark.parametrize("recipe", KINDS_OF_RECIPE)
def test_checkpoint_has_a_card_with_its_scores_and_no_knowledge(workshop, recipe):
    checkpoint = workshop.checkpoint(recipe)
    metrics = training.evaluate(checkpoint, workshop.data(recipe), "validation")
    results = {
        result.metric_type: result.metric_value for result in ModelCard.load(checkpoint / "README.md").data.eval_results
    }
    assert results == pytest.approx({name: metrics[name] for name in metrics.keys() - {"split", "rows"}}, abs=1e-3)
    secrets = [entry["text"] for entry in ENTRIES[:3]] + [
        dialogue_rows(0)[0]["documents"][0]["text"],
        str(workshop.folder),
    ]
    for path in checkpoint.rglob("*.*"):
        assert not any(secret.encode() in path.read_bytes() for secret in secrets), path


def test_gold_teaches_what_the_responses_cannot(workshop, tmp_path):
    """The gold is always the longest document, and the response says nothing of it."""
    for split, seed, count in ("train", 0, 600), ("validation", 1, 60):
        rows = dialogue_rows(seed, count)
        for index, row in enumerate(rows):
            row["documents"] = ["cat", "dog", "sun", "tea"]
            row["documents"][index % 4] += " grows" * 9
            row |= {"gold": [index % 4], "response": "we agree"}
        write_rows(tmp_path / "data" / f"{split}.jsonl", rows)
    without, with_gold = (
        workshop.train("kmine-base", tmp_path / f"{weight}", tmp_path / "data", selection_weight=weight)["r@1"]
        for weight in (0, 0.5)
    )
    assert without < 0.5 < 0.9 < with_gold


def test_scorer_is_scaled_up_only_if_it_agrees_with_the_responses(workshop):
    model = AutoModel.from_pretrained(workshop.checkpoint("kmine-base"))
    model.scorer.weight.data.normal_(std=0.003, generator=torch.Generator().manual_seed(0))
    model.first_stage.ranker.forward = lambda features, valid: torch.where(valid, 0.0, -torch.inf)
    model.processor.no_knowledge = False
    rows = [row | {"documents": row["documents"][:3]} for row in dialogue_rows(0, 120) if len(row["documents"]) > 2]
    scores, start = model.select(**model.processor(rows)).knowledge_scores, model.scorer.weight.clone()

    def answered(choices):
        return [row | {"response": row["documents"][index]["text"]} for row, index in zip(rows, choices, strict=True)]

    assert scale_scorer(model, answered(scores.argmin(1))) == 1
    scale = scale_scorer(model, answered(scores.argmax(1)))
    assert scale > 30
    torch.testing.assert_close(model.scorer.weight, scale * start)


@pytest.mark.parametrize("recipe", KINDS_OF_RECIPE)
def test_bf16_training_saves_full_precision(workshop, recipe, tmp_path):
    metrics = workshop.train(recipe, tmp_path, bf16=True, use_cpu=True)
    assert {weight.dtype for weight in weights(tmp_path).values()} == {torch.float32}
    assert all(map(math.isfinite, metrics.values()))


def test_gold_must_exist_to_be_used(workshop, tmp_path):
    data = write_rows(tmp_path / "train.jsonl", [row | {"gold": None} for row in dialogue_rows(0, 20)])
    with pytest.raises(ValueError, match="no training row has `gold`"):
        workshop.train("kmine-base", tmp_path / "model", data, selection_weight=0.5)


def test_with_knowledge_only_drops_the_turns_and_the_candidate(workshop, tmp_path):
    workshop.train("kmine-base-wow", tmp_path, with_knowledge_only=True, max_steps=8)
    assert config_of(tmp_path)["card"]["rows"]["train"] == sum(bool(row["gold"]) for row in dialogue_rows(0, 24))
    assert training.load_pipeline(tmp_path)(dialogue_rows(5)[0], select_only=True)["no_knowledge"] == 0


def test_loc_is_logged_and_plotted(workshop, tmp_path):
    [line] = plot_loc({"$a": workshop.checkpoint("kmine-base-wow")}, tmp_path / "loc.png").axes[0].lines
    assert list(line.get_xdata()) == [1, 2, 3]
    assert all(0 < loc < 1 for loc in line.get_ydata())


def test_one_category_alone(workshop, tmp_path):
    workshop.train("grounded-spp", tmp_path, labels=["TER"])
    pipeline = training.load_pipeline(tmp_path, workshop.knowledge)
    assert list(pipeline("we may close")["scores"]) == ["TER"]
    assert pipeline.model.knowledge.fingerprint == config_of(tmp_path)["knowledge_fingerprint"]
    assert "f1_LTD" not in training.evaluate(tmp_path, workshop.data("grounded-spp"))


def test_a_checkpoint_trains_on_with_other_labels_one_a_row(workshop, tmp_path):
    rows = [
        {"text": row["text"], "label": "pets" if "cat" in row["text"] else "other"}
        for row in classification_rows(0, 40)
    ]
    data, base = write_rows(tmp_path / "rows.jsonl", rows), tmp_path / "base.txt"
    base.write_text("a cat\nthe rain\n")
    start = workshop.checkpoint("grounded-spp")
    training.train(start, data, tmp_path / "model", base, {"max_steps": 2})
    assert training.load_pipeline(tmp_path / "model", base)("a cat")["labels"] in (["pets"], ["other"])
    with pytest.raises(ValueError, match="backbone cannot change"):
        training.train(start, data, tmp_path / "other", base, {"backbone": "x"})


def test_settings_reach_a_checkpoints_model_and_processor(workshop, tmp_path):
    settings = {"max_steps": 1, "selection_weight": 0.5, "slot_size": 9, "history_size": 1}
    training.train(workshop.checkpoint("kmine-base"), workshop.data("kmine-base"), tmp_path, settings=settings)
    model = AutoModel.from_pretrained(tmp_path)
    assert (model.config.selection_weight, model.config.slot_size) == (0.5, 9)
    assert (model.processor.use_gold, model.processor.slot_size, model.processor.history_size) == (True, 9, 1)


def test_thresholds_are_fitted_and_saved(workshop):
    assert set(config_of(workshop.checkpoint("grounded-spp"))["label_thresholds"]) == {"LTD", "TER"}
    assert config_of(workshop.checkpoint("grounded-spp-reference"))["label_thresholds"] is None
    assert best_threshold(lambda at: (0.7 < at < 0.9) + 1.5 * (0.2 < at < 0.21)) == pytest.approx(0.82, abs=0.03)
    assert best_threshold(lambda at: 0) == pytest.approx(0.5)


def test_flagged_rows_are_repeated_only_when_rare():
    flagged, fair = {"labels": ["A"]}, {"labels": []}
    assert repeat_flagged([flagged] + [fair] * 9, 0.25).count(flagged) == 3
    assert len(repeat_flagged([flagged] * 9 + [fair], 0.25)) == 10


def test_two_learning_rates(workshop, tmp_path):
    model, recipe = AutoModel.from_pretrained(workshop.checkpoint("kmine-base-wow")), load_recipe("kmine-base-wow")
    groups = parameter_groups(model, training_arguments(recipe, tmp_path), recipe.head_learning_rate)
    rates = {id(weight): group["lr"] for group in groups for weight in group["params"]}
    assert {rates[id(weight)] for weight in model.scorer.parameters()} == {5e-4}
    assert {rates[id(weight)] for weight in model.backbone.parameters()} == {2e-5}


@pytest.mark.parametrize(
    "given, rows, steps",
    [({}, 8, 40), ({}, 10**5, 90), ({"num_train_epochs": 1}, 8000, 1000), ({"max_steps": 7}, 8, 7)],
)
def test_an_explicit_length_wins(given, rows, steps, tmp_path):
    sizes = {"per_device_train_batch_size": 8, "gradient_accumulation_steps": 1}
    recipe = load_recipe("kmine-base", {"use_cpu": True, "min_steps": 40, "max_cpu_steps": 90} | sizes | given)
    assert set_length(training_arguments(recipe, tmp_path), recipe, rows) == 8 * steps


@pytest.mark.parametrize("name", recipe_names())
def test_every_recipe_is_valid_and_described(name, tmp_path):
    assert training_arguments(load_recipe(name), tmp_path).learning_rate < load_recipe(name).head_learning_rate
    assert load_recipe(name).description.strip()


def test_settings_are_read_as_people_type_them():
    typed = ["learning_rate=1e-4", "labels=LTD,TER", "save_strategy=no", "gru=True", "dropout=null"]
    recipe = load_recipe("grounded-spp", parse_settings(typed))
    assert (recipe.training["learning_rate"], recipe.training["save_strategy"]) == (1e-4, "no")
    assert (recipe.labels, recipe.model["gru"], recipe.model["dropout"]) == (["LTD", "TER"], True, None)


@pytest.mark.parametrize(
    "pair, message",
    [("max_step=1", "Did you mean max_steps"), ("max_steps=many", "cannot be 'many'"), ("oops", "not KEY=VALUE")],
)
def test_bad_settings_name_the_fix(pair, message):
    with pytest.raises(ValueError, match=message):
        load_recipe("kmine-base", parse_settings([pair]))
