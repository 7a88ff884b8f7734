"""Runs that are killed, repeated, diverge or are spread over processes."""

import json
import os
import shutil
import subprocess
import sys
import time

import pytest
import torch

from kmine.training.checkpoints import Output
from tests.workshop import python, weights


class Killed(Exception):
    pass


def kill_after(patch, step):
    def on_step_begin(self, args, state, *_, **kwargs):
        if state.global_step == step:
            raise Killed

    patch.setattr(Output, "on_step_begin", on_step_begin, raising=False)


@pytest.mark.parametrize("recipe", ["kmine-base", "kmine-base-wow", "grounded-spp", "grounded-spp-reference"])
def test_resuming_gives_the_unbroken_runs_weights(workshop, recipe, tmp_path, caplog):
    settings = {"max_steps": 12, "save_steps": 4}
    workshop.train(recipe, tmp_path / "unbroken", **settings)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
        kill_after(patch, 10)
        workshop.train(recipe, tmp_path / "broken", **settings)
    half = shutil.copytree(tmp_path / "broken/_training/checkpoint-8", tmp_path / "broken/_training/checkpoint-11")
    (half / "whole").unlink()
    (half / "optimizer.pt").write_bytes(b"cut off")
    with pytest.raises(ValueError, match="unfinished run with other settings"):
        workshop.train(recipe, tmp_path / "broken", **settings, seed=1)
    with pytest.MonkeyPatch.context() as patch:
        kill_after(patch, 7)  # a run that started again would pass this step
        workshop.train(recipe, tmp_path / "broken", **settings)
    torch.testing.assert_close(weights(tmp_path / "broken"), weights(tmp_path / "unbroken"), rtol=0, atol=1e-6)
    assert not (tmp_path / "broken/_training").exists()


def test_a_killed_process_resumes(workshop, tmp_path):
    recipe, settings = "grounded-spp-gru", {"max_steps": 20, "save_steps": 1}
    command = [sys.executable, "-m", "kmine", *workshop.command(recipe, tmp_path / "killed", **settings)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not list(tmp_path.glob("killed/_training/checkpoint-[4-9]/whole")):
            time.sleep(0.01)
        process.kill()
    assert not (tmp_path / "killed/config.json").exists()
    for name in ("killed", "unbroken"):
        workshop.train(recipe, tmp_path / name, **settings)
    torch.testing.assert_close(weights(tmp_path / "killed"), weights(tmp_path / "unbroken"), rtol=0, atol=1e-6)


@pytest.mark.parametrize("name", ["config.json", "README.md", "card.py"])
def test_nothing_is_overwritten_unasked(workshop, name, tmp_path):
    for kept in (name, "notes.txt"):
        (tmp_path / kept).write_text("mine")
    with pytest.raises(ValueError, match=f"already holds {name}.*--overwrite"):
        workshop.train("grounded-spp-gru", tmp_path)
    assert (tmp_path / name).read_text() == "mine"
    workshop.train("grounded-spp-gru", tmp_path, overwrite=True)
    assert (tmp_path / name).read_text() != "mine"
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("recipe", ["kmine-base", "grounded-spp"])
def test_a_diverging_run_stops_with_the_cause_and_spares_the_old_model(workshop, recipe, tmp_path):
    shutil.copytree(workshop.checkpoint(recipe), tmp_path, dirs_exist_ok=True)
    with pytest.raises(FloatingPointError, match="NaN or infinite, with learning_rate=1e"):
        workshop.train(recipe, tmp_path, overwrite=True, learning_rate=1e30, max_steps=5)
    torch.testing.assert_close(weights(tmp_path), weights(workshop.checkpoint(recipe)))


@pytest.mark.parametrize(
    "recipe, exact",
    [("kmine-base-wow", {"sampled_candidates": None}), ("grounded-spp", {"flagged_share": 0, "highlight_noise": 0})],
)
def test_two_processes_take_the_steps_of_one(workshop, recipe, exact, tmp_path):
    """Plain gradient descent, so equal weights mean equal gradients."""
    settings = exact | {"optim": "sgd", "learning_rate": 0.1, "per_device_train_batch_size": 1, "max_steps": 2}
    alone = workshop.train(recipe, tmp_path / "one", **settings, gradient_accumulation_steps=2)
    command = [argument.replace("=None", "=null") for argument in workshop.command(recipe, "two", **settings)]
    launcher = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    printed = python(*launcher, "-m", "kmine", *command, folder=tmp_path, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"})
    torch.testing.assert_close(weights(tmp_path / "two"), weights(tmp_path / "one"), rtol=0, atol=1e-5)
    assert {name: json.loads(printed)[name] for name in alone} == pytest.approx(alone, rel=1e-3, abs=1e-4)
