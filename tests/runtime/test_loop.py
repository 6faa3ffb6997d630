import itertools
import signal

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import rads_jax as rads
from rads_jax.runtime import loop
from rads_jax.runtime.files import read_journal

pytestmark = pytest.mark.usefixtures("standard_promotion")

TRUTH = np.array([1.0, -2.0], np.float32)


def regression(poisoned_step=None, rows=8):
    def loss(params, frozen, batch, key):
        noise = 0.01 * jax.random.normal(key, batch.shape[:1])
        error = batch @ params["w"] + noise - batch @ frozen
        return jnp.square(error).mean(), {"worst": jnp.abs(error).max()}

    def batches(start):
        for step in itertools.count(start):
            batch = np.random.default_rng(step).normal(size=(rows, 2)).astype(np.float32)
            yield batch * np.float32(np.nan if step == poisoned_step else 1)

    return loop.Task(loss, {"w": jnp.zeros(2)}, TRUTH, optax.adam(0.2), batches)


def train(task, workdir, **options):
    workdir.mkdir(exist_ok=True)
    return loop.train(task, workdir, steps=60, seed=0, log_every=8, checkpoint_every=25, **options)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory, standard_promotion):
    workdir = tmp_path_factory.mktemp("unbroken")
    return train(regression(), workdir), list(read_journal(workdir / "metrics.jsonl"))


def test_it_learns_and_logs(unbroken):
    params, log = unbroken
    np.testing.assert_allclose(params["w"], TRUTH, atol=0.1)
    assert [record["step"] for record in log] == [8, 16, 24, 32, 40, 48, 56, 60]
    assert log[-1]["worst"] < 0.2 * log[0]["worst"]


def crash():
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("stop", "resumes_at"), [(lambda: signal.raise_signal(signal.SIGTERM), 43), (crash, 25)]
)
def test_a_stopped_run_resumes_bit_for_bit(unbroken, tmp_path, stop, resumes_at):
    with pytest.raises(KeyboardInterrupt):
        train(regression(), tmp_path, progress=lambda _, step, __: step == 42 and stop())
    steps = []
    params = train(regression(), tmp_path, progress=lambda _, step, __: steps.append(step))
    assert steps[0] == resumes_at
    np.testing.assert_array_equal(params["w"], unbroken[0]["w"])
    assert list(read_journal(tmp_path / "metrics.jsonl")) == unbroken[1]


def test_a_loss_that_is_not_finite_stops_with_the_last_good_state(unbroken, tmp_path):
    with pytest.raises(rads.RadsError, match="not finite at step 31"):
        train(regression(poisoned_step=30), tmp_path)
    np.testing.assert_array_equal(train(regression(), tmp_path)["w"], unbroken[0]["w"])


def test_a_batch_that_the_devices_cannot_share_is_refused(tmp_path):
    with pytest.raises(rads.UsageError, match="multiple of 4"):
        train(regression(rows=6), tmp_path)
