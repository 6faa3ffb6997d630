"""Which styles an image gets: a function of the key and the pixels, and of nothing else."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray, UInt32


@jax.jit(static_argnames="count")
def draw_styles(
    key: PRNGKeyArray,
    images: Float[Array, "batch height width 3"],
    domains: Int[Array, " bank"],
    count: int,
) -> Int[Array, "batch count"]:
    """Each image's `count` styles, as indices into a bank whose styles have `domains`."""
    return jax.vmap(lambda image: choose_styles(image_key(key, image), domains, count))(images)


def image_key(key: PRNGKeyArray, image: Float[Array, "height width 3"]) -> PRNGKeyArray:
    """`key` with a 64-bit hash of the image's 8-bit pixels folded in.

    The hash is a sum of integers, which no device or order of summation can round differently.
    """
    pixels = jnp.round(image * 255).astype(jnp.uint32).ravel()
    placed = (jnp.arange(pixels.size, dtype=jnp.uint32) << 8) ^ pixels
    for salt in (0x243F6A88, 0x85A308D3):
        key = jax.random.fold_in(key, _scramble(placed ^ jnp.uint32(salt)).sum(dtype=jnp.uint32))
    return key


def choose_styles(
    key: PRNGKeyArray, domains: Int[Array, " bank"], count: int
) -> Int[Array, " count"]:
    """Draws `count` different styles, from the domains in turn until one runs out.

    A smaller `count` gives a prefix of a larger one's draw.

    >>> domains = jnp.array([0, 0, 0, 0, 0, 0, 1, 1])
    >>> jnp.bincount(domains[choose_styles(jax.random.key(0), domains, 4)])
    Array([2, 2], dtype=int32)
    """
    style_key, domain_key = jax.random.split(key)
    size = len(domains)
    # Styles, shuffled within each domain. A style's turn is its place in its domain's queue.
    queued = jnp.lexsort((jax.random.bits(style_key, (size,), jnp.uint32), domains))
    owners = domains[queued]
    turns = jnp.arange(size) - jnp.searchsorted(owners, owners)
    # Within a turn the domains go in a random order, so none is favoured by a remainder.
    precedence = jax.vmap(lambda d: jax.random.bits(jax.random.fold_in(domain_key, d)))(owners)
    return queued[jnp.lexsort((precedence, turns))[:count]].astype(jnp.int32)


def _scramble(x: UInt32[Array, " n"]) -> UInt32[Array, " n"]:
    """MurmurHash3's finaliser."""
    x = (x ^ (x >> 16)) * jnp.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * jnp.uint32(0xC2B2AE35)
    return x ^ (x >> 16)
