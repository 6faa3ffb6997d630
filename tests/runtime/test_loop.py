import dataclasses
import itertools
import shutil
import signal
import struct
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from tensorboardX.proto.event_pb2 import Event

import rads_jax as rads
from rads_jax.runtime import loop
from rads_jax.runtime.journals import read_journal
from rads_jax.runtime.step import Plan, Task, Weights

pytestmark = pytest.mark.usefixtures("standard_promotion")

TRUTH = np.array([1.0, -2.0], np.float32)
ROWS = np.random.default_rng(0).normal(size=(1000, 2)).astype(np.float32)
PLAN = Plan(steps=60, batch_size=8, seed=0, log_every=8, checkpoint_every=25)
FULL_PLAN = dataclasses.replace(PLAN, accumulate=2, average_from=0.3, keep_best=True)


def regression(poisoned_batch=None, noise=0.01):
    def loss(weights, frozen, batch, key, progress):
        error = batch @ (weights.params["w"] - frozen) + noise * jax.random.normal(key, len(batch))
        scalars = {"worst": jnp.abs(error).max(), "progress": progress}
        return jnp.square(error).mean(), (scalars, {"passes": weights.stats["passes"] + 1})

    def batches(start, size):
        for index in itertools.count(start):
            yield ROWS[index * size :][:size] * np.float32(np.nan if index == poisoned_batch else 1)

    def validate(weights):
        return -float(np.abs(np.asarray(weights.params["w"]) - TRUTH).sum())

    start = Weights({"w": jnp.zeros(2)}, {"passes": jnp.zeros(())})
    return Task(loss, start, TRUTH, optax.adam(0.2), batches, validate)


def train(task, workdir, plan=PLAN, **options):
    workdir.mkdir(exist_ok=True)
    return loop.train(task, plan, workdir, **options)[0]


def journal(workdir):
    return list(read_journal(workdir / "metrics.jsonl"))


def board(workdir):
    """The scalars in the event file, whose records are framed by a length and two checksums."""
    (path,) = (workdir / "tensorboard").iterdir()
    data, scalars = path.read_bytes(), []
    while data:
        (size,) = struct.unpack("<Q", data[:8])
        event, data = Event.FromString(data[12 : 12 + size]), data[16 + size :]
        scalars += [(event.step, value.tag, value.simple_value) for value in event.summary.value]
    return scalars


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory, standard_promotion):
    workdir = tmp_path_factory.mktemp("unbroken")
    return train(regression(), workdir, FULL_PLAN), workdir


def test_it_learns_and_logs(tmp_path):
    weights = train(regression(), tmp_path)
    np.testing.assert_allclose(weights.params["w"], TRUTH, atol=0.1)
    assert weights.stats["passes"] == 60
    log = [record for record in journal(tmp_path) if "loss" in record]
    assert [record["step"] for record in log] == [8, 16, 24, 32, 40, 48, 56, 60]
    assert log[-1]["worst"] < 0.2 * log[0]["worst"]
    assert log[0]["progress"] == pytest.approx(3.5 / 60)
    assert (8, "loss", pytest.approx(log[0]["loss"])) in board(tmp_path)
    assert [step for step, name, _ in board(tmp_path) if name == "validation"] == [25, 50, 60]


def test_parts_of_a_batch_add_up_to_the_whole(tmp_path):
    task = dataclasses.replace(regression(noise=0), optimizer=optax.sgd(0.01))
    whole, parts = (
        train(task, tmp_path / str(n), dataclasses.replace(PLAN, accumulate=n)) for n in (1, 2)
    )
    np.testing.assert_allclose(parts.params["w"], whole.params["w"], rtol=1e-5)
    assert parts.stats["passes"] == 120


def test_averaging_gives_the_mean_of_the_later_weights(tmp_path):
    plan, seen = dataclasses.replace(PLAN, steps=8, checkpoint_every=1), []
    train(
        regression(),
        tmp_path / "a",
        plan,
        on_checkpoint=lambda _, w: seen.append(w.params["w"].copy()),
    )
    mean = train(regression(), tmp_path / "b", dataclasses.replace(plan, average_from=0.5))
    np.testing.assert_allclose(mean.params["w"], np.mean(seen[4:], 0), rtol=1e-5)


@pytest.mark.parametrize(("keep_best", "step", "score"), [(True, 50, 0.75), (False, 60, 0.5)])
def test_validation_chooses_only_when_asked(tmp_path, keep_best, step, score):
    scores = iter([0.25, 0.75, 0.5])
    task = dataclasses.replace(regression(), validate=lambda _: next(scores))
    for _ in range(2):  # The second time, it is read back from the finished run.
        weights, chosen = loop.train(task, dataclasses.replace(PLAN, keep_best=keep_best), tmp_path)
        assert (chosen.step, chosen.score, weights.stats["passes"]) == (step, score, step)


def crash():
    raise KeyboardInterrupt


def terminate():
    signal.raise_signal(signal.SIGTERM)


@pytest.mark.parametrize(
    ("stop", "after", "resumes_at"), [(terminate, 42, 43), (terminate, 49, 50), (crash, 42, 25)]
)
def test_a_stopped_run_resumes_bit_for_bit(unbroken, tmp_path, stop, after, resumes_at):
    with pytest.raises(KeyboardInterrupt):
        train(regression(), tmp_path, FULL_PLAN, progress=lambda _, s, __: s == after and stop())
    steps = []
    weights = train(regression(), tmp_path, FULL_PLAN, progress=lambda _, s, __: steps.append(s))
    assert steps[0] == resumes_at
    jax.tree.map(np.testing.assert_array_equal, weights, unbroken[0])
    assert journal(tmp_path) == journal(unbroken[1])
    assert board(tmp_path) == board(unbroken[1])


@pytest.mark.parametrize("step", [31, 32])
def test_a_loss_that_is_not_finite_stops_with_the_last_good_state(unbroken, tmp_path, step):
    with pytest.raises(rads.RadsError, match=f"not finite at step {step}"):
        train(regression(poisoned_batch=2 * step - 1), tmp_path, FULL_PLAN)
    weights = train(regression(), tmp_path, FULL_PLAN)
    jax.tree.map(np.testing.assert_array_equal, weights, unbroken[0])


def test_a_signal_during_the_last_save_is_not_lost(tmp_path):
    def signal_at_the_end(step, _):
        if step == PLAN.steps:
            signal.raise_signal(signal.SIGTERM)

    with pytest.raises(KeyboardInterrupt):
        train(regression(), tmp_path, on_checkpoint=signal_at_the_end)


def test_a_damaged_checkpoint_is_named_and_the_one_before_serves(unbroken, tmp_path):
    shutil.copytree(unbroken[1], tmp_path, dirs_exist_ok=True)
    for path in (last := tmp_path / "checkpoints" / "60").rglob("d/*"):
        path.write_bytes(b"")
    with pytest.raises(rads.RadsError, match=f"{last} cannot be read"):
        train(regression(), tmp_path, FULL_PLAN)
    shutil.rmtree(last)
    weights = train(regression(), tmp_path, FULL_PLAN)
    jax.tree.map(np.testing.assert_array_equal, weights, unbroken[0])


def test_a_version_1_checkpoint_resumes(unbroken, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("stored") / "v1-checkpoints.zip", tmp_path)
    steps = []
    weights = train(regression(), tmp_path, FULL_PLAN, progress=lambda _, s, __: steps.append(s))
    assert steps[0] == 25
    np.testing.assert_allclose(weights.params["w"], unbroken[0].params["w"], rtol=1e-4)


def test_a_batch_that_the_devices_cannot_share_is_refused(tmp_path):
    with pytest.raises(rads.UsageError, match="multiple of 8"):
        train(regression(), tmp_path, dataclasses.replace(FULL_PLAN, batch_size=12))
