"""The paper's shifted test sets, made on the device from the plain images."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, PRNGKeyArray

from rads_jax.data.folders import find_images
from rads_jax.data.images import MAX_PIXELS, open_picture
from rads_jax.errors import UsageError
from rads_jax.jobs.styles import resolve_styles
from rads_jax.models.inputs import Images, as_floats
from rads_jax.runtime import container
from rads_jax.runtime.devices import PrecisionChoice, seeded_key
from rads_jax.runtime.files import PathLike
from rads_jax.runtime.progress import Progress, silent
from rads_jax.runtime.style_files import load_stylizer, pack_bank, pack_stylizer
from rads_jax.smoothing.selection import draw_styles, image_key
from rads_jax.style.bank import StyleBank
from rads_jax.style.corruptions import CORRUPTIONS, corrupt
from rads_jax.style.stylizer import Stylizer
from rads_jax.style.views import map_views

# From uint8 `images` and a `mesh` to uint8 images, as `parallel` calls it.
type Change = Callable[..., Array]

# Not the default stylizer by name: the test set must stay the same when that one changes.
WIKIART_STYLIZER = "compact-vgg16-v1"
MAX_FROST = 32

_SEVERITIES = ("1", "2", "3", "4", "5")


@dataclasses.dataclass(frozen=True)
class Variant:
    """A way to change test images.

    Attributes:
        changes: Each corruption by its name, or the variant's only change under "".
        record: What decides the changed pixels, besides the seed.
    """

    changes: Mapping[str, Change | None]
    record: dict[str, Any]

    def notes(self, stylizer: str) -> list[str]:
        """What to know when reading figures on this variant, with votes from `stylizer`."""
        if len(self.changes) > 1 and "frost" not in self.changes:
            return ["Frost is left out, unlike in the paper. Give its photographs with --frost."]
        if self.record.get("stylizer", {}).get("name") == stylizer:
            return ["The stylizer that votes also made this variant, which favours NSS."]
        return []


def parse_variant(name: str) -> tuple[str, int]:
    """A variant's kind, and its severity or 0.

    >>> parse_variant("zoom_blur-3"), parse_variant("wikiart")
    (('zoom_blur', 3), ('wikiart', 0))
    """
    if name in ("original", "wikiart"):
        return name, 0
    kind, _, severity = name.rpartition("-")
    if kind not in ("severity", *CORRUPTIONS) or severity not in _SEVERITIES:
        raise UsageError(
            f"There is no variant {name!r}. Give original, wikiart, severity-1 to severity-5 for "
            f"all the corruptions, or one of them like fog-3 ({', '.join(CORRUPTIONS)})."
        )
    return kind, int(severity)


def load_variant(
    name: str,
    size: int,
    seed: int,
    *,
    paintings: PathLike | None = None,
    frost: PathLike | None = None,
    stylizer: PathLike = WIKIART_STYLIZER,
    precision: PrecisionChoice = "auto",
    progress: Progress = silent,
) -> Variant:
    """The variant `name` for images of side `size`. With no `frost`, `severity-N` leaves it out."""
    kind, severity = parse_variant(name)
    # Apart from the voting key, or an image's painting would be tied to its first style.
    key = jax.random.fold_in(seeded_key(seed), 1)
    if kind == "original":
        return Variant({"": None}, {"name": name})
    if kind == "wikiart":
        if paintings is None:
            raise UsageError("The variant wikiart needs a folder of paintings (--paintings).")
        restyler = load_stylizer(stylizer, precision=precision)
        bank = resolve_styles(paintings, restyler, size, progress)
        record = {
            "name": name,
            "stylizer": {"name": restyler.name, "checksum": pack_stylizer(restyler).checksum()},
            "paintings": {"count": len(bank), "checksum": pack_bank(bank).checksum()},
        }
        return Variant({"": functools.partial(_painted, restyler, bank, key)}, record)

    if kind == "frost" and frost is None:
        raise UsageError(f"The variant {name} needs a folder of photographs of frost (--frost).")
    names = [x for x in CORRUPTIONS if kind in ("severity", x) and (x != "frost" or frost)]
    photographs = _frost(frost, size) if frost and "frost" in names else ()
    changes = {x: functools.partial(_corrupted, x, severity, photographs, key) for x in names}
    record = {"name": name, "corruptions": names}
    if photographs:
        record["frost"] = container.checksum({str(i): x for i, x in enumerate(photographs)})
    return Variant(changes, record)


def _frost(folder: PathLike, size: int) -> tuple[Array, ...]:
    paths = find_images(folder).paths
    if len(paths) > MAX_FROST:
        raise UsageError(f"{folder} has {len(paths)} images. Give at most {MAX_FROST} of frost.")
    photographs = [open_picture(path, MAX_PIXELS) for path in paths]  # Never shrunk.
    for path, picture in zip(paths, photographs, strict=True):
        if min(picture.size) < size:
            raise UsageError(f"{path} is smaller than the model's {size}x{size}. Remove it.")
    return tuple(jnp.asarray(np.asarray(picture)) for picture in photographs)


@jax.jit(static_argnames="mesh")
def _painted(
    stylizer: Stylizer, bank: StyleBank, key: PRNGKeyArray, images: Images, mesh: Mesh | None = None
) -> Array:
    floats = as_floats(images)
    chosen = draw_styles(key, floats, bank.domains, 1)
    styles = jax.tree.map(lambda x: x[chosen], bank.levels)
    return _as_saved(map_views(lambda x: x, stylizer, floats, styles, 1.0, mesh)[1][:, 0])


@jax.jit(static_argnames=("name", "severity", "mesh"))
def _corrupted(
    name: str,
    severity: int,
    frost: tuple[Array, ...],
    key: PRNGKeyArray,
    images: Images,
    mesh: Mesh | None = None,
) -> Array:
    keys = jax.vmap(image_key, (None, 0))(key, as_floats(images))
    return _as_saved(corrupt(images, name, severity, keys, frost=frost))


def _as_saved(images: Array) -> Array:
    """Published test sets are 8-bit files."""
    return jnp.round(images * 255).astype(jnp.uint8)
