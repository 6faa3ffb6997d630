"""Spreading a call over every device of this host."""

import annotationlib
import functools
import inspect
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from rads_jax.errors import UsageError
from rads_jax.models.chunks import on_cpu, pad_rows
from rads_jax.models.inputs import check_images
from rads_jax.runtime import devices

# A CPU gains nothing from a batch, and so never has to work on padding.
_CPU_IMAGES, _ACCELERATOR_IMAGES = 1, 16
# Without views to fill it, a batch of images pays on any device.
_CPU_PLAIN, _ACCELERATOR_PLAIN = 16, 64
# In rounds a batch is also one of views, and each image keeps 25 MB of encodings at 224x224.
_CPU_ROUNDS, _ACCELERATOR_ROUNDS = 8, 64


def parallel[**P, R](function: Callable[P, R], batch_size: int | None = None) -> Callable[P, R]:
    """`smooth` or `stylize`, spread over all devices, with results as NumPy arrays.

    Images go through in padded batches of one size, so any number of them fits in memory and
    reuses one compiled program. A single image has its styles spread over the devices instead.

    Args:
        function: `smooth`, `stylize`, or a function of yours that takes `images` and `mesh`,
            passes both to one of them, and gives arrays with one row for each image.
        batch_size: Images in each XLA call, over all devices. By default it suits the hardware.
    """
    # As text, since an annotation may name what is imported for type checkers alone.
    signature = inspect.signature(function, annotation_format=annotationlib.Format.STRING)
    if not {"images", "mesh"} <= signature.parameters.keys():
        raise UsageError("parallel takes smooth, stylize, or a function with `images` and `mesh`.")
    check_batch_size(batch_size)

    @functools.wraps(function)
    def spread(*args: P.args, **kwargs: P.kwargs) -> R:
        call = signature.bind(*args, **{"mesh": None} | kwargs)
        images = call.arguments.pop("images")
        if isinstance(images, jax.core.Tracer):
            raise UsageError("parallel runs on the host. Under jit, call the function directly.")
        images = np.asarray(images) if isinstance(images, jax.Array) else images
        check_images(images)

        size = batch_size or default_batch_size(len(images))
        mesh = batch_mesh(size)
        call.arguments.update(replicate(call.arguments, mesh), mesh=mesh)
        results = []
        for start in range(0, len(images), size):
            call.arguments["images"] = filled(images[start : start + size], size, mesh)
            results.append(function(*call.args, **call.kwargs))
            if len(results) > 1:  # Fetched one call behind, so the devices always have work.
                results[-2] = jax.device_get(results[-2])

        def join(*parts: Any) -> np.ndarray:
            return np.concatenate([np.asarray(part)[:size] for part in parts])[: len(images)]

        return jax.tree.map(join, *jax.device_get(results))

    return spread


def filled(images: np.ndarray, size: int, mesh: Mesh) -> np.ndarray:
    """Up to `size` images, padded to the one shape that `mesh` is given."""
    return pad_rows(pad_rows(images, size), mesh.shape["images"])


def check_batch_size(batch_size: int | None) -> None:
    """Raises `UsageError` unless `batch_size` is `None` or positive."""
    if batch_size is not None and batch_size < 1:
        raise UsageError(f"batch_size must be at least 1, not {batch_size}.")


def default_batch_size(count: int) -> int:
    """How many of `count` images to put in each call."""
    per_device = _CPU_IMAGES if on_cpu() else _ACCELERATOR_IMAGES
    return 1 if count == 1 else per_device * jax.local_device_count()


def plain_batch_size() -> int:
    """How many images to put in each call, on this host, when they are not restyled."""
    return jax.local_device_count() * (_CPU_PLAIN if on_cpu() else _ACCELERATOR_PLAIN)


def rounds_batch_size() -> int:
    """How many images to vote on together, on this host, when that is done in rounds."""
    return jax.local_device_count() * (_CPU_ROUNDS if on_cpu() else _ACCELERATOR_ROUNDS)


@jax.jit(static_argnames=("function", "mesh"))
def over_images[R](function: Callable[[Any, Any], R], model: Any, images: Any, mesh: Mesh) -> R:
    """`function(model, images)`, with each device working on its own rows."""
    split = PartitionSpec("images")
    specs: dict[str, Any] = {"in_specs": (PartitionSpec(), split), "out_specs": split}
    return jax.shard_map(function, mesh=mesh, **specs, check_vma=False)(model, images)


def batch_mesh(batch_size: int) -> Mesh:
    """All devices along `images`, or along `styles` when there is one image."""
    count = jax.local_device_count()
    images, styles = (1, count) if batch_size == 1 else (count, 1)
    return devices.mesh(images=images, styles=styles)


def replicate(tree: Any, mesh: Mesh) -> Any:
    """Copies the arrays in `tree` to every device. Those that are there already cost nothing."""
    everywhere = devices.sharding(mesh)

    # Even a `device_put` that moves nothing, for every weight, takes longer than a GPU's vote.
    @functools.cache
    def there(sharding: Any, rank: int) -> bool:
        return sharding is not None and sharding.is_equivalent_to(everywhere, rank)

    def place(x: Any) -> Any:
        if there(getattr(x, "sharding", None), getattr(x, "ndim", 0)):
            return x
        return jax.device_put(x, everywhere) if isinstance(x, jax.Array | np.ndarray) else x

    return jax.tree.map(place, tree)
