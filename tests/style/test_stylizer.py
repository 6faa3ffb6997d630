import jax
import numpy as np
import pytest

import rads_jax as rads
from rads_jax.models.huang import HuangDecoder
from tests import tiny


@pytest.mark.parametrize("seed", range(5))
def test_adain_gives_the_style_s_statistics_and_keeps_the_pattern(seed):
    rng = np.random.default_rng(seed)
    content, style = (rng.normal(rng.normal(), rng.uniform(1, 3), (2, 7, 9, 4)) for _ in range(2))
    result = np.asarray(rads.adain(content.astype("f"), rads.moments(style.astype("f"))))
    np.testing.assert_allclose(result.mean((1, 2)), style.mean((1, 2)), atol=1e-4)
    np.testing.assert_allclose(result.std((1, 2)), style.std((1, 2)), atol=1e-4)
    assert np.corrcoef(result[0, ..., 0].ravel(), content[0, ..., 0].ravel())[0, 1] > 0.9999


@pytest.mark.parametrize("decoder", [None, HuangDecoder(width=4)])
@pytest.mark.parametrize("shape", [(16, 16), (37, 51)])
def test_views_keep_the_image_s_size_and_range(decoder, shape, bank):
    images = tiny.images(2, size=51)[:, : shape[0], : shape[1]]
    images[1] = 90
    views = np.asarray(rads.stylize(tiny.stylizer(decoder=decoder), images, bank[:3]))
    assert views.shape == (2, 3, *shape, 3)
    assert views.min() >= 0
    assert views.max() <= 1
    assert np.abs(views[0, 0] - views[0, 1]).max() > 1e-4


def test_each_view_is_that_image_in_that_style(stylizer, bank):
    images = tiny.images(2)
    views = rads.stylize(stylizer, images, bank[:3])
    alone = rads.stylize(stylizer, images[1:] / np.float32(255), bank[2])
    np.testing.assert_allclose(views[1, 2], alone[0, 0], atol=1e-5)


def test_no_strength_is_no_change(stylizer, bank):
    images = tiny.images(2)
    views = rads.stylize(stylizer, images, bank[:3], style_strength=0.0)
    np.testing.assert_allclose(views[:, 1], images / 255, atol=1e-6)


def test_a_bank_is_a_sequence_of_banks(bank):
    assert [len(bank), len(bank[:4]), len(bank[-1]), len(bank[[0, 7]]), len(list(bank))] == [
        12,
        4,
        1,
        2,
        12,
    ]
    assert bank[[0, 7]].domains.tolist() == [0, 1]
    assert jax.jit(lambda b, i: b[i].domains)(bank, np.array([7, 0])).tolist() == [1, 0]
    np.testing.assert_allclose(
        bank.levels[0].mean, tiny.images(12, seed=1).mean((1, 2)) / 255, atol=1e-5
    )
    with pytest.raises(IndexError):
        bank[12]


@pytest.mark.parametrize("factor", [0, 1, 5])
def test_spreading_moves_features_from_their_mean_and_leaves_colours(bank, factor):
    spread = bank.spread(factor)
    jax.tree.map(np.testing.assert_array_equal, spread.levels[0], bank.levels[0])
    pairs = [jax.tree.leaves(jax.device_get(x.levels[1:])) for x in (bank, spread)]
    for before, after in zip(*pairs, strict=True):
        expected = np.clip(before.mean(0) + factor * (before - before.mean(0)), 0, None)
        np.testing.assert_allclose(after, expected, atol=1e-5)
        assert factor != 1 or (after == before).all()


@pytest.mark.parametrize("factor", [-1, np.nan, np.inf])
def test_a_spread_out_of_range_is_refused(bank, factor):
    for make in (bank.spread, lambda x: rads.NSS(style_spread=x)):
        with pytest.raises(rads.UsageError, match="from 0 up"):
            make(factor)


def test_a_bank_of_another_encoder_is_refused(bank):
    with pytest.raises(rads.UsageError, match="another encoder"):
        rads.stylize(tiny.stylizer(seed=1), tiny.images(1), bank)


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (tiny.images(2).astype(np.float32), "Divide 0-255"),
        (lambda: jax.numpy.full((1, 32, 32, 3), 255.0), "Divide 0-255"),
        (lambda: jax.numpy.zeros((4, 224, 224, 3)).at[0, 9, 9, 0].set(np.nan), "NaN"),
        (tiny.images(2) / 127.5 - 1, "leave normalisation"),
        (tiny.images(2).transpose(0, 3, 1, 2), "NCHW"),
        (tiny.images(1)[0], r"image\[None\]"),
        (np.full((1, 32, 32, 3), np.nan), "NaN"),
        (tiny.images(2).astype(np.int64), "uint8 or floats"),
        (tiny.images(2)[:0], "empty"),
        (list(tiny.images(2)), "array"),
    ],
)
def test_bad_arrays_get_a_clear_error_everywhere(model, stylizer, bank, images, message):
    if callable(images):
        images = images()
    key = jax.random.key(0)
    for call in (
        lambda: model(images),
        lambda: rads.style_bank(stylizer, images),
        lambda: rads.stylize(stylizer, images, bank),
        lambda: rads.smooth(model, stylizer, bank, images, key),
        lambda: rads.parallel(rads.smooth)(model, stylizer, bank, images, key),
    ):
        with pytest.raises(ValueError, match=message):
            call()
