import functools

import jax
import numpy as np
import pytest

from rads_jax.models.chunks import map_chunks
from rads_jax.models.convolution import convolve
from rads_jax.models.winograd import winograd
from rads_jax.runtime import devices


def by_definition(x, kernel, stride, padding):
    x = jax.numpy.pad(x, ((0, 0), (padding,) * 2, (padding,) * 2, (0, 0)))
    size = len(kernel)
    height, width = x.shape[1] - size + 1, x.shape[2] - size + 1
    taps = [
        jax.numpy.matmul(
            x[:, i : i + height, j : j + width], kernel[None, i, j, None], precision="highest"
        )
        for i in range(size)
        for j in range(size)
    ]
    return sum(taps)[:, ::stride, ::stride]


@pytest.mark.parametrize(
    ("shape", "size", "outputs", "stride", "padding", "precision"),
    [
        ((2, 9, 8, 5), 1, 7, 2, 0, "float32"),
        ((2, 9, 8, 5), 3, 7, 2, 1, "float32"),
        ((2, 9, 8, 5), 3, 3, 1, 1, "float32"),  # Blocks of pixels.
        ((2, 9, 8, 5), 3, 3, 1, 0, "float32"),
        ((2, 9, 8, 5), 3, 7, 1, 0, "float32"),  # Padded and cropped.
        ((2, 9, 8, 5), 1, 7, 1, 0, "bfloat16"),
        ((2, 9, 8, 64), 3, 7, 2, 1, "bfloat16"),  # Gathered patches.
        ((2, 17, 18, 32), 3, 40, 1, 1, "float32"),  # Winograd.
        ((2, 18, 15, 32), 3, 40, 1, 0, "float32"),
        ((1, 7, 7, 64), 3, 72, 1, 1, "bfloat16"),
    ],
)
def test_every_lowering_and_its_gradients_match_the_definition(
    shape, size, outputs, stride, padding, precision
):
    rng = np.random.default_rng(0)
    x = rng.normal(size=shape).astype(np.float32)
    kernel = rng.normal(size=(size, size, shape[-1], outputs)).astype(np.float32)

    def with_gradients(function):
        result, pull_back = jax.vjp(function, x, kernel)
        noise = np.random.default_rng(1).normal(size=result.shape).astype(np.float32)
        return result, *pull_back(noise)

    ours = with_gradients(jax.jit(lambda x, k: convolve(x, k, stride, padding, precision)))
    theirs = with_gradients(jax.jit(lambda x, k: by_definition(x, k, stride, padding)))
    for found, expected in zip(ours, theirs, strict=True):
        assert found.shape == expected.shape
        error = np.linalg.norm(found - expected) / np.linalg.norm(expected)
        assert error < (1e-5 if precision == "float32" else 1e-2)


@pytest.mark.parametrize(
    "transform",
    [
        lambda f, x, k: jax.jvp(f, (x[0], k), (x[1], k)),
        lambda f, x, k: jax.vmap(jax.grad(f, (0, 1)), (0, None))(x, k),
        lambda f, x, k: jax.jvp(jax.grad(f, (0, 1)), (x[0], k), (x[1], k)),
    ],
    ids=["jvp", "gradient of each example", "second order"],
)
def test_winograd_composes_with_transformations(transform):
    rng = np.random.default_rng(0)
    x, kernel = (rng.normal(size=s).astype(np.float32) for s in [(2, 1, 6, 9, 4), (3, 3, 4, 5)])

    def through(function):
        return jax.jit(functools.partial(transform, lambda *a: (function(*a) ** 2).sum()))(
            x, kernel
        )

    ours = through(lambda x, k: winograd(x, k, 1))
    theirs = through(lambda x, k: by_definition(x, k, 1, 1))
    for found, expected in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        assert np.linalg.norm(found - expected) < 1e-5 * np.linalg.norm(expected)


@pytest.mark.parametrize(("size", "precision"), [(3, "float32"), (1, "bfloat16")])
def test_gradients_under_a_user_s_shard_map(size, precision):
    rng = np.random.default_rng(0)
    x, kernel = (rng.normal(size=s).astype("f") for s in [(4, 8, 8, 32), (size, size, 32, 32)])
    mesh, split = devices.mesh(rows=4), jax.P("rows")

    def gradient(x, kernel):
        return jax.grad(lambda k: (convolve(x, k, 1, size // 2, precision) ** 2).sum())(kernel)

    spread = jax.shard_map(gradient, mesh=mesh, in_specs=(split, jax.P()), out_specs=jax.P())
    found, expected = (jax.jit(f)(x, kernel) for f in (spread, gradient))
    assert np.linalg.norm(found - expected) < 1e-4 * np.linalg.norm(expected)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_accelerators_get_one_native_bfloat16_convolution(platform):
    x, kernel = np.zeros((2, 18, 18, 64), np.float32), np.zeros((3, 3, 64, 64), np.float32)
    traced = jax.jit(lambda x, k: convolve(x, k, 1, 1, "bfloat16")).trace(x, kernel)
    text = traced.lower(lowering_platforms=(platform,)).as_text()
    assert text.count("stablehlo.convolution") == 1
    assert "bf16" in text
    assert "dot_general" not in text


@pytest.mark.parametrize(("count", "limit"), [(1, 1), (7, 1), (7, 3), (11, 4), (7, 7), (7, 50)])
def test_chunks_respect_the_limit_and_trace_once(count, limit):
    sizes = []

    def double(rows):
        sizes.append(len(rows))
        return 2 * rows

    doubled = map_chunks(double, jax.numpy.arange(count), limit)
    np.testing.assert_array_equal(doubled, 2 * np.arange(count))
    assert len(sizes) == 1
    assert sizes[0] <= limit
