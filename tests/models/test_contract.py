"""What every model must do, whatever its kind."""

import copy
import json
import pickle
import sys
from pathlib import Path

import pytest
import torch
from datasets import Dataset
from hypothesis import given
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import AutoModel, AutoProcessor, Trainer, TrainingArguments, pipeline
from transformers.dynamic_module_utils import get_imports

import kmine.models
from tests.models.helpers import DIALOGUE, KINDS, assert_close, build, gradients, load_base, rows_for, run, seeds
from tests.tiny import ENTRIES

pytestmark = pytest.mark.parametrize("kind", KINDS)


def arguments(folder, **settings):
    return TrainingArguments(folder, use_cpu=True, disable_tqdm=True, save_strategy="no", **settings)


def encoded(model, rows):
    dataset = Dataset.from_list(rows)
    return dataset.map(model.processor.encode, remove_columns=dataset.column_names)


def test_a_row_does_not_depend_on_its_batch_mates(backbones, kind):
    model = build(backbones, kind)

    @given(seeds)
    def check(seed):
        rows = rows_for(kind, seed)
        together, alone = run(model, rows), run(model, rows[1:2])
        for name in alone.keys() - {"loss", "losses", "generation_loss", "selection_loss"}:
            assert_close(together[name][(1, *map(slice, alone[name].shape[1:]))], alone[name][0])

    check()


def test_saving_keeps_outputs_code_and_processor(backbones, kind, tmp_path):
    model, rows = build(backbones, kind), rows_for(kind)
    model.save_pretrained(tmp_path)
    loaded, info = AutoModel.from_pretrained(tmp_path, output_loading_info=True)
    assert not any(info.values())
    assert_close(dict(run(load_base(loaded), rows)), dict(run(model, rows)))
    assert type(AutoProcessor.from_pretrained(tmp_path)) is type(model.processor)
    frozen = [{name for name, w in each.named_parameters() if not w.requires_grad} for each in (model, loaded)]
    assert frozen[0] == frozen[1]
    source = Path(kmine.models.__file__).parent / model.config.model_type
    assert {path.name for path in tmp_path.glob("*.py")} == {path.name for path in source.glob("[a-z]*.py")}
    task, options = next(iter(model.config.custom_pipelines)), {} if kind in DIALOGUE else {"knowledge": ENTRIES}
    assert pipeline(task, str(tmp_path), trust_remote_code=True, device="cpu", **options)(rows[0])["id"] == "0"


def test_checkpoint_code_imports_only_what_transformers_brings(backbones, kind):
    allowed = {"torch", "transformers", "numpy", "tokenizers", "huggingface_hub", *sys.stdlib_module_names}
    folder = Path(kmine.models.__file__).parent / build(backbones, kind).config.model_type
    assert {name for path in folder.glob("*.py") for name in get_imports(path)} <= allowed


def test_no_file_holds_knowledge(backbones, kind, tmp_path):
    """Whatever knowledge a model has seen, it saves the same bytes."""
    fresh, used = build(backbones, kind), build(backbones, kind)
    load_base(used, [entry | {"text": f"other {entry['text']}"} for entry in ENTRIES])
    with torch.no_grad():
        run(used, rows_for(kind))
    for name, model in ("fresh", fresh), ("used", used):
        model.save_pretrained(tmp_path / name)
    for path in (tmp_path / "fresh").rglob("*.*"):
        assert path.read_bytes() == (tmp_path / "used" / path.relative_to(tmp_path / "fresh")).read_bytes(), path.name
        assert b"zqxjk" not in path.read_bytes()


def test_missing_weights_are_initialised(backbones, kind, tmp_path):
    model = build(backbones, kind)
    model.save_pretrained(tmp_path)
    weights = load_file(tmp_path / "model.safetensors")
    save_file({k: v for k, v in weights.items() if "backbone" in k or "retriever" in k}, tmp_path / "model.safetensors")
    torch.use_deterministic_algorithms(True)  # which fills new memory with NaN
    try:
        loaded = AutoModel.from_pretrained(tmp_path)
    finally:
        torch.use_deterministic_algorithms(False)
    assert all(tensor.isfinite().all() for tensor in (*loaded.parameters(), *loaded.buffers()))


def test_newer_format_and_bare_backbone_are_refused(backbones, kind, tmp_path):
    model = build(backbones, kind)
    with pytest.raises(ValueError, match="from_backbone"):
        type(model).from_pretrained(backbones["bart" if kind in DIALOGUE else "bert"])
    model.save_pretrained(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"format_version": config["format_version"] + 1}))
    with pytest.raises(ValueError, match="Upgrade kmine"):
        AutoModel.from_pretrained(tmp_path)


def test_copies_pickles_and_other_dtypes_run(backbones, kind):
    model, rows = build(backbones, kind), rows_for(kind)
    expected = run(model, rows).logits
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert_close(run(twin, rows).logits, expected)
    with torch.autocast("cpu", torch.bfloat16):
        run(model.train(), rows).loss.backward()
    assert all(weight.grad.isfinite().all() for weight in model.parameters() if weight.grad is not None)
    assert run(model.eval().to(torch.bfloat16), rows).logits.isfinite().all()


def test_default_trainer_learns_and_evaluates(backbones, kind, tmp_path):
    model = build(backbones, kind)
    dataset = encoded(model, rows_for(kind, count=12))
    settings = arguments(tmp_path, learning_rate=3e-3, num_train_epochs=6)
    trainer = Trainer(model, settings, model.processor.collate, dataset, dataset)
    before = trainer.evaluate()["eval_loss"]
    trainer.train()
    assert trainer.evaluate()["eval_loss"] < before
    assert len(trainer.predict(dataset).predictions[0]) == 12


def test_accumulation_gives_the_same_step(backbones, kind, tmp_path):
    results = []
    for steps in (1, 4):
        model = build(backbones, kind)
        model.register_forward_pre_hook(lambda *_: torch.manual_seed(0) and None)
        sizes = {"per_device_train_batch_size": 1, "gradient_accumulation_steps": steps, "max_steps": 1}
        settings = arguments(tmp_path, optim="sgd", learning_rate=0.1, max_grad_norm=0, **sizes)
        output = Trainer(model, settings, model.processor.collate, encoded(model, rows_for(kind)[:1] * 4)).train()
        results.append((output.training_loss, model.state_dict()))
    assert_close(*results)


def test_activation_checkpointing_gives_the_same_gradient(backbones, kind):
    if kind.endswith("gru"):
        pytest.skip("a GRU has no layers to recompute")
    model, results = build(backbones, kind).train(), []
    for _ in range(2):
        torch.manual_seed(0)
        results.append(gradients(model, run(model, rows_for(kind)).loss))
        (getattr(model, "activation_checkpointing_enable", None) or model.gradient_checkpointing_enable)()
    assert any(getattr(module, "gradient_checkpointing", False) for module in model.modules())
    assert_close(*results)


def test_lora_trains_saves_and_reloads_with_the_heads(backbones, kind, tmp_path):
    if kind.endswith("gru"):
        pytest.skip("a GRU has no attention to adapt")
    model, rows = build(backbones, kind), rows_for(kind, count=8)
    before = run(model, rows).logits
    adapted = get_peft_model(model, LoraConfig(**model.lora_targets()))
    head = (model.scorer if kind in DIALOGUE else model.classifier).weight.clone()
    Trainer(adapted, arguments(tmp_path, learning_rate=1e-2), model.processor.collate, encoded(model, rows)).train()
    adapted.save_pretrained(tmp_path)
    loaded = PeftModel.from_pretrained(build(backbones, kind), tmp_path)
    assert_close(dict(run(loaded, rows)), dict(run(adapted.eval(), rows)))
    assert not torch.allclose(run(loaded, rows).logits, before)
    assert not torch.equal((loaded.scorer if kind in DIALOGUE else loaded.classifier).weight, head)
    assert all(weight.any() for name, weight in loaded.named_parameters() if "lora_B" in name)
    assert_close(run(loaded.merge_and_unload(), rows).logits, run(adapted, rows).logits)
