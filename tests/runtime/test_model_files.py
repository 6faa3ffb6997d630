import contextlib
import dataclasses
import json
import resource
import signal
from pathlib import Path

import jax
import numpy as np
import pytest
import safetensors.numpy

import rads_jax as rads
from rads_jax.runtime import container
from rads_jax.runtime.model_files import pack_model
from rads_jax.runtime.style_files import pack_bank
from tests import tiny

STORED = Path(__file__).parent / "stored"


def assert_identical(found, expected):
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    jax.tree.map(np.testing.assert_array_equal, found, expected)


def test_everything_comes_back_as_it_was_saved(saved, model, stylizer, bank):
    assert_identical(rads.load_model(saved / "model.safetensors"), model.replace(bank=bank))
    assert_identical(rads.load_stylizer(saved / "stylizer.safetensors"), stylizer)
    assert_identical(rads.load_bank(saved / "bank.safetensors"), bank)
    assert_identical(rads.load_bank(saved / "model.safetensors"), bank)


def test_files_of_format_version_1_still_open_and_vote_alike():
    model = rads.load_model(STORED / "v1-model.safetensors")
    stylizer = rads.load_stylizer(STORED / "v1-stylizer.safetensors")
    bank = rads.load_bank(STORED / "v1-model.safetensors")
    image = (np.arange(32 * 32 * 3) % 251).astype(np.uint8).reshape(1, 32, 32, 3)
    votes = rads.smooth(model, stylizer, bank, image, jax.random.key(0), 4)
    assert model.class_names == ("cat", "dog", "=fox")
    assert bank.domain_names == ("a", "b")
    np.testing.assert_allclose(
        votes.mean_probabilities, [[0.853311, 0.075522, 0.071167]], atol=1e-4
    )


def test_a_model_of_format_version_1_keeps_its_header():
    """Unfinished runs know their model by a checksum that covers it."""
    path = STORED / "v1-model.safetensors"
    header = json.loads(json.dumps(pack_model(rads.load_model(path)).header))
    assert header["model"] == container.read(path).header["model"]


@pytest.mark.parametrize(
    ("recipe", "logits", "inheritability"),
    [
        ("default", [-4.4225, 6.0376, -1.1897, 4.0911], 0.9932),
        ("paper", [0.0219, -0.5187, 0.235, 0.3813], 0.8115),
    ],
)
def test_files_of_format_version_2_still_open_and_answer_alike(recipe, logits, inheritability):
    model = rads.load_model(STORED / f"v2-vendor-{recipe}.safetensors")
    image = (np.arange(32 * 32 * 3) % 251).astype(np.uint8).reshape(1, 32, 32, 3)
    np.testing.assert_allclose(model(image), [logits], atol=1e-3)
    assert rads.rank([model], image)[0]["inheritability"] == pytest.approx(inheritability, abs=1e-3)


def test_precision_is_chosen_on_loading(saved):
    stylizer = rads.load_stylizer(saved / "stylizer.safetensors", precision="bfloat16")
    assert stylizer.decoder.precision == stylizer.encoder.network.precision == "bfloat16"
    rads.load_bank(saved / "bank.safetensors").check_encoder(stylizer)
    with pytest.raises(rads.UsageError, match="auto, float32 or bfloat16"):
        rads.load_model(saved / "model.safetensors", precision="half")


@pytest.mark.parametrize("kind", ["bank", "model", "stylizer"])
def test_damage_is_refused_or_changes_nothing(saved, kind, tmp_path):
    load, path = getattr(rads, f"load_{kind}"), saved / f"{kind}.safetensors"
    sound, whole, rng = load(path), path.read_bytes(), np.random.default_rng(0)
    header = 8 + int.from_bytes(whole[:8], "little")
    for trial in range(300):
        damaged = bytearray(whole)
        if trial % 10:
            damaged[rng.integers(header if trial % 2 else len(whole))] ^= 1 << rng.integers(8)
        else:
            del damaged[rng.integers(len(whole)) :]
        (tmp_path / kind).write_bytes(damaged)
        with contextlib.suppress(rads.RadsError):
            assert_identical(load(tmp_path / kind), sound)


def test_weights_that_are_not_finite_are_neither_saved_nor_loaded(bank, tmp_path):
    rads.save_bank(bank, tmp_path / "b")
    with pytest.raises(rads.RadsError, match="NaN or infinity in bank/level"):
        rads.save_bank(
            bank.replace(levels=jax.tree.map(lambda x: x / 0, bank.levels)), tmp_path / "b"
        )
    assert_identical(rads.load_bank(tmp_path / "b"), bank)
    safetensors.numpy.save_file({"fc.weight": np.array([np.nan])}, tmp_path / "m")
    with pytest.raises(rads.RadsError, match=r"NaN or infinity in fc\.weight"):
        rads.load_model(tmp_path / "m")


def test_a_newer_format_asks_for_an_upgrade(bank, tmp_path):
    container.write(tmp_path / "bank", pack_bank(bank), version=3)
    with pytest.raises(rads.RadsError, match=r"version 3.*Upgrade"):
        rads.load_bank(tmp_path / "bank")


def test_the_wrong_kind_of_file_is_named(saved, tmp_path):
    with pytest.raises(rads.UsageError, match="holds a bank, and no model"):
        rads.load_model(saved / "bank.safetensors")
    with pytest.raises(rads.UsageError, match="nor a supported model name"):
        rads.load_model("timm/resnet5")
    weights = {"fc.weight": np.zeros((3, 8), "f"), "conv1.weight": np.zeros((4, 3, 7, 7), "f")}
    safetensors.numpy.save_file(weights, tmp_path / "part")
    with pytest.raises(rads.RadsError, match="is missing"):
        rads.load_model(tmp_path / "part")


def test_a_decoder_of_another_encoder_is_refused(stylizer, tmp_path):
    encoder = dataclasses.replace(tiny.encoder(seed=1), checksum=stylizer.encoder.checksum)
    rads.save_stylizer(stylizer.replace(encoder=encoder), tmp_path / "mixed")
    with pytest.raises(rads.RadsError, match="another encoder"):
        rads.load_stylizer(tmp_path / "mixed")


def test_a_full_disk_leaves_the_earlier_file_whole(model, bank, tmp_path):
    rads.save_bank(bank, tmp_path / "file")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            rads.save_model(model, tmp_path / "file")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.name for path in tmp_path.iterdir()] == ["file"]
    assert_identical(rads.load_bank(tmp_path / "file"), bank)
