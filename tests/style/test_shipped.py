"""The stylizer in the box keeps the promises of its model card."""

import jax
import numpy as np
import pytest
import skimage.data
from PIL import Image

import rads_jax as rads
from rads_jax.jobs.check_stylizer import check_stylizer
from rads_jax.runtime import shipped


@pytest.fixture(scope="module")
def stylizer():
    return rads.load_stylizer()


def test_it_is_small_and_cheap(stylizer):
    assert shipped.resolve(shipped.DEFAULT_STYLIZER).stat().st_size <= 5e6
    assert stylizer.name == shipped.DEFAULT_STYLIZER
    content = jax.eval_shape(stylizer.encoder, jax.ShapeDtypeStruct((1, 224, 224, 3), np.float32))
    lowered = jax.jit(lambda s, c: s.decode(c, c.style)).lower(stylizer, content)
    assert 0.1e9 < lowered.cost_analysis()["flops"] / 2 < 2e9


def test_views_take_the_style_s_colours_without_a_checkerboard(stylizer):
    bank = rads.load_bank()[:8]
    cat = np.asarray(Image.fromarray(skimage.data.chelsea()).resize((224, 224)))
    drawing = np.full_like(cat, 255)
    drawing[20:200, 20:23] = drawing[20:23, 20:200] = 0
    views = np.asarray(rads.stylize(stylizer, np.stack([cat, drawing]), bank))

    wanted = np.asarray(bank.levels[0].mean)
    before = np.abs(cat.mean((0, 1)) / 255 - wanted).mean()
    assert np.abs(views[0].mean((1, 2)) - wanted).mean() < 0.5 * before
    # Far from any stroke, a pattern could only be the decoder's own.
    paper = views[1, :, 112:176, 112:176]
    assert np.abs(np.diff(paper, axis=1)).max() < 1 / 255
    assert np.abs(np.diff(paper, axis=2)).max() < 1 / 255


@pytest.mark.slow
def test_it_keeps_content_while_it_moves_style(data):
    check = check_stylizer(data / "imagenet_check", data / "paintings" / "test")
    assert check.plain_top1 == pytest.approx(0.87, abs=0.01)
    assert check.top1 >= 0.65
    assert check.style_moved >= 0.40
