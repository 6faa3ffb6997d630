import jax
import numpy as np
import pytest

import rads_jax as rads
from tests import tiny

FIXED = ["gaussian_blur", "defocus_blur", "zoom_blur", "contrast", "brightness"]
RANDOM = ["gaussian_noise", "shot_noise", "impulse_noise", "fog"]


@pytest.fixture(scope="module")
def reference(data):
    return dict(np.load(data.parent / "reference" / "corruptions.npz"))


def grey_levels(reference, name, severity, draws):
    images = reference["image"][None].repeat(draws, 0)
    return 255 * np.asarray(rads.corrupt(images, name, severity, jax.random.key(0)))


@pytest.mark.parametrize("severity", [3, 5])
@pytest.mark.parametrize("name", FIXED)
def test_fixed_ones_match_imagenet_c(reference, name, severity):
    difference = grey_levels(reference, name, severity, 1)[0] - reference[f"{name}_{severity}"]
    assert np.abs(difference).max() < 0.51  # The reference is rounded.


@pytest.mark.parametrize("severity", [3, 5])
@pytest.mark.parametrize("name", RANDOM)
def test_random_ones_have_imagenet_c_s_statistics(reference, name, severity):
    # A draw of fog is a few large clouds, so 64 of them fix its statistics only roughly.
    draws, tolerance = (64, 0.05) if name == "fog" else (4, 0.01)
    out = grey_levels(reference, name, severity, draws)
    ours = out.mean(), out.std((1, 2, 3)).mean(), np.abs(out - reference["image"]).mean()
    np.testing.assert_allclose(ours, reference[f"{name}_{severity}_mean_std_mae"], rtol=tolerance)


def test_frost_adds_a_crop_of_any_photograph():
    ramp = np.broadcast_to(np.arange(4, dtype=np.uint8)[:, None, None], (4, 2, 3))
    frost = [ramp, np.full((2, 5, 3), 9 / 255, np.float32)]
    images = np.full((64, 2, 2, 3), 100, np.uint8)
    out = np.asarray(rads.corrupt(images, "frost", 2, jax.random.key(0), frost=frost))
    added = ((255 * out[:, :, 0, 0] - 0.8 * 100) / 0.6).round()
    assert set(map(tuple, added)) == {(0, 1), (1, 2), (2, 3), (9, 9)}


@pytest.mark.parametrize("name", rads.CORRUPTIONS)
def test_an_image_with_its_own_key_fares_the_same_in_any_batch(name):
    images, keys = np.array(tiny.images(2))[:, :9, :14], jax.random.split(jax.random.key(0), 2)
    images[0] = 0
    frost = [np.asarray(tiny.images(1, seed=1)[0])]
    out = np.asarray(rads.corrupt(images, name, 4, keys, frost=frost))
    swapped = rads.corrupt(images[::-1], name, 4, keys[::-1], frost=frost)
    np.testing.assert_allclose(swapped[::-1], out, atol=1e-6)
    assert out.shape == images.shape
    assert 0 <= out.min() <= out.max() <= 1
    assert np.abs(255 * out[1] - images[1]).mean() > 1


@pytest.mark.parametrize(
    ("name", "severity", "message"),
    [("snow", 1, "There are: gaussian_noise"), ("fog", 0, "severity"), ("frost", 1, "Give frost=")],
)
def test_mistakes_are_named(name, severity, message):
    with pytest.raises(rads.UsageError, match=message):
        rads.corrupt(tiny.images(1), name, severity, jax.random.key(0))
