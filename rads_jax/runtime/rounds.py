"""Voting one batch of views at a time, for a model outside JAX or for stopping early.

Each image is encoded once. Every round fills a batch of one size with the next views of the images
that still need votes, so a finished image's place goes to the others.
"""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, PRNGKeyArray

from rads_jax.models.arrays import Maps
from rads_jax.models.chunks import map_chunks, on_cpu, pad_rows
from rads_jax.models.inputs import Images, as_floats
from rads_jax.runtime.parallel import over_images
from rads_jax.smoothing.early_exit import settled
from rads_jax.smoothing.selection import draw_styles
from rads_jax.smoothing.votes import Model, Votes, probabilities, shrink, tally
from rads_jax.style.bank import StyleBank
from rads_jax.style.encoder import Encoding
from rads_jax.style.stylizer import Stylizer


@dataclasses.dataclass(frozen=True)
class Rounds:
    """Called on up to `batch_size` images, gives `smooth`'s votes as NumPy arrays.

    Attributes:
        on_host: The model takes and gives NumPy arrays. It is never given padding.
        min_agreement: If set, an image stops at the first vote that settles Algorithm 1.
        mesh: Its axis `images` must divide `batch_size`.
    """

    model: Model
    stylizer: Stylizer
    bank: StyleBank
    key: PRNGKeyArray
    num_styles: int
    style_strength: float
    on_host: bool
    min_agreement: float | None
    preview_size: int
    batch_size: int
    mesh: Mesh

    def __call__(self, images: Images) -> Votes:
        """The votes on `images`. Those that were not cast have the style and the label -1."""
        count, size, total = len(images), self.batch_size, self.num_styles
        floats = as_floats(pad_rows(images, size))
        plain, small = self._look(floats, range(count))
        previews = np.zeros((size, 1 + total, *small.shape[1:]), np.uint8)
        previews[:, 0] = small
        chosen = np.asarray(draw_styles(self.key, floats, self.bank.domains, total))
        content = over_images(_encode, self.stylizer, floats, self.mesh)
        restyling = self.stylizer, self.bank, self.style_strength

        views = np.zeros((size, total, plain.shape[-1]), np.float32)
        cast, waiting = np.zeros(size, int), set(range(count))
        per_device = size // self.mesh.shape["images"]
        while waiting:
            plan = dict(_plan(sorted(waiting), cast, total, per_device))
            rows, styles = np.zeros((2, size), np.int32)
            for slot, (image, vote) in plan.items():
                rows[slot], styles[slot] = image % per_device, chosen[image, vote]
            restyled = over_images(_restyle, restyling, (content, rows, styles), self.mesh)
            answers, small = self._look(restyled, list(plan))
            for slot, (image, vote) in plan.items():
                if image in waiting:  # Or its votes would depend on how much room its batch had.
                    views[image, vote], previews[image, 1 + vote] = answers[slot], small[slot]
                    cast[image] += 1
                    if self._finished(views[image, : vote + 1]):
                        waiting.remove(image)

        chosen = np.where(np.arange(total) < cast[:, None], chosen, -1)
        votes = tally(floats, chosen, plain, views, getattr(self.model, "open_set", False))
        votes = dataclasses.replace(votes, previews=previews if self.preview_size else None)
        return jax.tree.map(lambda x: np.asarray(x)[:count], votes)

    def _look(self, images: Maps, used: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities and the preview of each row. Only the `used` ones mean anything."""
        if self.on_host:
            own = self.model(np.asarray(images)[list(used)])  # type: ignore[arg-type]
            logits = np.zeros((len(images), *own.shape[1:]), np.float32)
            logits[list(used)] = own
        else:
            logits = over_images(_classify, self.model, images, self.mesh)
        return jax.device_get(_read(logits, images, self.preview_size))

    def _finished(self, views: np.ndarray) -> bool:
        if self.min_agreement is None:
            return len(views) == self.num_styles
        counts = np.bincount(views.argmax(-1), minlength=views.shape[-1])
        return bool(np.isnan(views).any() or settled(counts, self.num_styles, self.min_agreement))


def _plan(
    waiting: Sequence[int], cast: np.ndarray, total: int, per_device: int
) -> Iterator[tuple[int, tuple[int, int]]]:
    """Slots, each with an image and a vote. A device's images take its slots in turn."""
    for device, group in itertools.groupby(waiting, lambda image: image // per_device):
        own = list(group)
        turns = ((x, cast[x] + i) for i in range(per_device) for x in own if cast[x] + i < total)
        yield from enumerate(itertools.islice(turns, per_device), device * per_device)


def _chunk() -> int:
    return 1 if on_cpu() else 16


def _encode(stylizer: Stylizer, images: Maps) -> Encoding:
    return map_chunks(stylizer.encoder, images, _chunk())


def _restyle(
    restyling: tuple[Stylizer, StyleBank, Array], work: tuple[Encoding, Array, Array]
) -> Maps:
    (stylizer, bank, strength), (content, *pairs) = restyling, work

    def views(chunk: list[Array]) -> Maps:
        rows, styles = chunk
        own = jax.tree.map(lambda x: x[rows], content)
        return jnp.clip(stylizer.decode(own, bank[styles].levels, strength), 0, 1)

    return map_chunks(views, pairs, _chunk())


def _classify(model: Model, images: Maps) -> Array:
    return model(images)


@jax.jit(static_argnames="preview_size")
def _read(logits: Array, images: Maps, preview_size: int) -> tuple[Array, Array]:
    return probabilities(logits, images), shrink(images, preview_size)
