import jax
import numpy as np
import pytest

from rads_jax.models.inputs import as_floats
from rads_jax.smoothing.selection import choose_styles, draw_styles
from tests import tiny

KEY = jax.random.key(0)


def draws(domains, count, repeats=2000):
    choose = jax.jit(jax.vmap(lambda key: choose_styles(key, jax.numpy.asarray(domains), count)))
    return np.asarray(choose(jax.random.split(KEY, repeats)))


@pytest.mark.parametrize("seed", range(5))
def test_styles_are_distinct_and_as_even_as_the_domains_allow(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 15, rng.integers(1, 5))
    domains = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    count = int(rng.integers(1, len(domains) + 1))
    for chosen in draws(domains, count, repeats=50):
        assert len(set(chosen)) == count
        taken = np.bincount(domains[chosen], minlength=len(sizes))
        assert (taken[taken < sizes] >= taken.max() - 1).all()


def test_no_domain_or_style_is_favoured():
    domains = np.repeat([0, 1, 2], [5, 10, 20])
    share = np.bincount(draws(domains, 10).ravel()) / 2000
    np.testing.assert_allclose(share, 10 / 3 / np.bincount(domains)[domains], atol=0.04)


def test_fewer_styles_are_a_prefix():
    domains = np.repeat([0, 1], 10)
    np.testing.assert_array_equal(draws(domains, 9, 20)[:, :4], draws(domains, 4, 20))


def test_the_key_and_every_pixel_count():
    images = np.repeat(tiny.images(1), 4, 0)
    images[1, -1, -1, -1] ^= 1
    images[2] = images[2, ::-1]
    first, second = (
        draw_styles(jax.random.key(seed), as_floats(images), np.zeros(100, np.int32), 5).tolist()
        for seed in (0, 1)
    )
    assert first[0] == first[3]
    assert len({tuple(row) for row in (*first[:3], second[0])}) == 4


def test_the_draw_is_the_same_on_every_version_and_machine():
    image = (np.arange(768) % 256).astype(np.uint8).reshape(1, 16, 16, 3)
    chosen = draw_styles(KEY, as_floats(image), np.arange(100, dtype=np.int32) % 3, 6)
    assert chosen.tolist() == [[19, 57, 14, 46, 87, 98]]
