import dataclasses

import jax
import numpy as np
import pytest

from rads_jax.methods.decoder import Objective, decoder_loss
from rads_jax.models.huang import HuangDecoder
from tests import tiny

CONTENT, STYLE = (tiny.images(2, seed) / np.float32(255) for seed in (0, 1))
PAPER = Objective(
    1.0,
    (0, 10, 10, 10, 10),
    False,
    critic_weight=0,
    fringe_weight=0,
    range_weight=0,
    both_ways=False,
)
loss_of = jax.jit(decoder_loss, static_argnums=0)


def test_the_paper_s_loss_is_equations_2_and_3():
    stylizer = tiny.stylizer(decoder=HuangDecoder(width=4))
    encode = jax.jit(stylizer.encoder.network.apply)

    def phi(x):
        return [np.asarray(maps) for maps in encode(stylizer.encoder.variables, x)]

    def mu(f):
        return f.mean((1, 2), keepdims=True)

    def sigma(f):
        return np.sqrt(f.var((1, 2), keepdims=True) + 1e-5)

    c, s = phi(CONTENT)[-1], phi(STYLE)[-1]
    t = sigma(s) * (c - mu(c)) / sigma(c) + mu(s)
    stylized = phi(jax.jit(stylizer.decoder.apply)(stylizer.variables, t))
    content = np.mean((stylized[-1] - t) ** 2)
    style = sum(
        np.mean((mu(a) - mu(b)) ** 2) + np.mean((sigma(a) - sigma(b)) ** 2)
        for a, b in zip(phi(STYLE), stylized, strict=True)
    )

    loss, terms = loss_of(PAPER, stylizer, stylizer.encoder, None, CONTENT, STYLE)
    assert terms["content"] == pytest.approx(content, rel=1e-4)
    assert loss == pytest.approx(content + 10 * style, rel=1e-4)


def test_a_decoder_that_changes_nothing_moves_no_style_and_loses_no_content(stylizer, model):
    idle = stylizer.replace(variables=jax.tree.map(np.zeros_like, stylizer.variables))
    objective = dataclasses.replace(
        PAPER, content_weight=0, relative=True, critic_weight=1, range_weight=1, both_ways=True
    )
    loss, terms = loss_of(objective, idle, idle.encoder, model, CONTENT, STYLE)
    assert [terms[f"style_{level}"] for level in range(5)] == pytest.approx([1] * 5, abs=1e-4)
    assert terms["critic"] == pytest.approx(0, abs=1e-5)
    assert terms["fringe"] == pytest.approx(0, abs=1e-7)
    assert loss == pytest.approx(40, abs=1e-2)

    _, terms = loss_of(objective, stylizer, idle.encoder, model, CONTENT, STYLE)
    assert terms["critic"] > 1e-4
    assert terms["fringe"] > 1e-4
