import jax
import numpy as np
import pytest

import rads_jax
from rads_jax.runtime import programs

TRACES = []


def scaled(x, weights, power):
    TRACES.append(power)
    return {"y": (x * weights["w"]) ** power}


@pytest.fixture
def run(tmp_path):
    """Calls `scaled` as a new process would, with the cache in `tmp_path`."""

    def call(x=2.0, w=3.0, power=2):
        programs._program.cache_clear()
        TRACES.clear()
        y = programs.remembered(scaled, {"w": np.float32(w)}, power=power)(np.float32(x))["y"]
        return y.tolist(), len(TRACES)

    before = jax.config.jax_compilation_cache_dir
    jax.config.update("jax_compilation_cache_dir", str(tmp_path))
    yield call
    jax.config.update("jax_compilation_cache_dir", before)


def test_a_stored_program_takes_new_values_without_tracing(run):
    assert run() == (36, 1)
    assert run(x=1, w=5) == (25, 0)


def test_another_shape_setting_or_source_is_traced_again(run, monkeypatch):
    run()
    assert run(power=1) == (6, 1)
    assert run(x=[1, 2]) == ([9, 36], 1)
    with jax.default_matmul_precision("bfloat16"):
        assert run() == (36, 1)
    monkeypatch.setattr(programs, "_source", lambda: "another release")
    assert run() == (36, 1)


def test_nothing_is_stored_of_code_that_changed_after_it_was_imported(run, tmp_path, monkeypatch):
    monkeypatch.setattr(rads_jax, "_IMPORTED_AT", 0)
    assert run() == (36, 1)
    assert not list(tmp_path.glob("*.traced"))


@pytest.mark.parametrize("seed", range(6))
def test_a_damaged_program_is_replaced(run, tmp_path, seed):
    run()
    (path,), rng = tmp_path.glob("*.traced"), np.random.default_rng(seed)
    damaged = bytearray(path.read_bytes())
    place = rng.integers(10, len(damaged))
    damaged[place] ^= 0xFF
    path.write_bytes(damaged[: place * (seed > 1)] if seed % 2 else damaged)
    assert run() == (36, 1)
    assert run() == (36, 0)


def test_a_cache_that_cannot_be_written_costs_only_time(run, tmp_path):
    (tmp_path / "file").touch()
    jax.config.update("jax_compilation_cache_dir", str(tmp_path / "file" / "cache"))
    assert run() == run() == (36, 1)
