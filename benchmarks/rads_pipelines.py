"""TT-NSS in rads_jax, through its public API."""

import dataclasses
from collections.abc import Callable

import jax
import numpy as np

import rads_jax as rads
from rads_jax.models.huang import HuangDecoder
from rads_jax.runtime.devices import PrecisionChoice
from rads_jax.runtime.parallel import default_batch_size


def pipeline(
    styles: np.ndarray, precision: PrecisionChoice, *, huang: bool = False
) -> Callable[[np.ndarray], np.ndarray]:
    """The shipped networks, or with `huang` the tuned baseline's, with a random decoder."""
    model, stylizer = rads.load_model(precision=precision), rads.load_stylizer(precision=precision)
    if huang:
        decoder = HuangDecoder(precision=stylizer.decoder.precision)
        variables = jax.jit(decoder.init)(jax.random.key(0), np.zeros((1, 2, 2, 512), np.float32))
        stylizer = dataclasses.replace(stylizer, decoder=decoder, variables=variables)
    bank, key = rads.style_bank(stylizer, styles), jax.random.key(0)
    smooth = rads.parallel(rads.smooth)
    return lambda images: smooth(model, stylizer, bank, images, key, len(styles)).counts


def classifier_alone(views: int) -> Callable[[np.ndarray], list[np.ndarray]]:
    """The floor: the classifier on `views` copies of each image, in the batches that TT-NSS has."""
    model = rads.load_model(precision="auto")

    def run(images: np.ndarray) -> list[np.ndarray]:
        size = default_batch_size(len(images))
        batches = np.split(images, range(size, len(images), size))
        return jax.device_get([model(batch.repeat(views, 0)) for batch in batches])

    return run
