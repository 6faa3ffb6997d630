import os
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image

import rads_jax as rads
from tests import tiny

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Some tests import onnxruntime themselves.
jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_numpy_rank_promotion", "raise")
jax.config.update("jax_numpy_dtype_promotion", "strict")


@pytest.fixture(scope="session", autouse=True)
def _share_compiled_programs(tmp_path_factory):
    """One cache for this process and its children, and none from an earlier run."""
    folder = str(tmp_path_factory.mktemp("compiled"))
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.3)
    os.environ["JAX_COMPILATION_CACHE_DIR"] = folder


@pytest.fixture(scope="session")
def data():
    if "RADS_DATA" not in os.environ:
        pytest.skip("RADS_DATA does not name the folder of real data")
    return Path(os.environ["RADS_DATA"])


@pytest.fixture(scope="session")
def stylizer():
    return tiny.stylizer()


@pytest.fixture(scope="session")
def model():
    return tiny.classifier()


@pytest.fixture(scope="session")
def bank(stylizer):
    return rads.style_bank(stylizer, tiny.images(12, seed=1), ["a"] * 6 + ["b"] * 6)


@pytest.fixture(scope="session")
def saved(tmp_path_factory, model, stylizer, bank):
    """A folder with the tiny model (which carries the bank), stylizer and bank as files."""
    folder = tmp_path_factory.mktemp("saved")
    rads.save_model(model, folder / "model.safetensors", bank)
    rads.save_stylizer(stylizer, folder / "stylizer.safetensors")
    rads.save_bank(bank, folder / "bank.safetensors")
    return folder


@pytest.fixture(scope="module")
def standard_promotion():
    """For training, because Optax mixes integer counts with floats."""
    with jax.numpy_dtype_promotion("standard"):
        yield


@pytest.fixture
def photos(tmp_path):
    folder = tmp_path / "photos"
    folder.mkdir()
    for i, pixels in enumerate(tiny.images(6)):
        Image.fromarray(np.asarray(pixels)).save(folder / f"{i}.png")
    return folder


@pytest.fixture
def compilations():
    """A list that grows by one whenever a program is lowered for XLA."""
    seen = []

    def listen(event, duration, **_):
        if event == "/jax/core/compile/jaxpr_to_mlir_module_duration":
            seen.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)
