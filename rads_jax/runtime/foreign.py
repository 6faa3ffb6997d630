"""Anyone's classifier, made to take images in [0, 1] and to give logits."""

import dataclasses
import functools
import logging
from collections.abc import Sequence
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from rads_jax.errors import UsageError
from rads_jax.models.classifier import Preprocessing
from rads_jax.models.layers import IMAGENET_MEAN, IMAGENET_STD
from rads_jax.runtime.frameworks import Adapted
from rads_jax.smoothing.votes import check_logits

type Normalize = str | Sequence[float] | Sequence[Sequence[float]]
type Output = Literal["logits", "probabilities", "labels", "unseen"]

_NAMED = {"none": (0.0, 0.0, 0.0, 1.0, 1.0, 1.0), "imagenet": (*IMAGENET_MEAN, *IMAGENET_STD)}
_PROBES, _PROBED_CLASSES = 4, 16
# A label says less than logits do, so it takes more of them to tell two models apart.
_LABEL_PROBES = 64

_log = logging.getLogger(__name__)


@struct.dataclass
class ForeignModel:
    """Called on images in [0, 1], gives logits. `on_host`, both are NumPy arrays.

    Attributes:
        function: The user's model, as a pytree.
        normalize: Three means and three deviations, which are applied before it.
        on_host: It cannot be traced by JAX.
        output: What it gives. A label becomes the logit 0, with -inf for the other classes. If
            it failed its probe, each row is judged alone.
        labels: The class names, if it gives labels.
    """

    function: Any
    normalize: tuple[float, ...] = struct.field(pytree_node=False)
    on_host: bool = struct.field(pytree_node=False, default=False)
    output: Output = struct.field(pytree_node=False, default="unseen")
    labels: tuple[str, ...] = struct.field(pytree_node=False, default=())

    def __call__(self, images: Any) -> Any:
        """The logits, `[batch, classes]`."""
        xp, output = np if self.on_host else jnp, self.raw(images)
        if self.output == "labels":
            chosen = self._indices(output, len(images))[:, None]
            return xp.where(
                chosen == xp.arange(len(self.labels), dtype=chosen.dtype)[None], 0, -np.inf
            )
        check_logits(output, len(images))
        if self.output == "logits":
            return output
        output = output.astype(np.float32)
        probable = (self.output == "probabilities") | _are_probabilities(output)
        with np.errstate(divide="ignore", invalid="ignore"):
            return xp.where(probable[:, None], xp.log(output), output)

    def raw(self, images: Any) -> Any:
        """What the model itself gives."""
        mean, std = np.reshape(np.array(self.normalize, np.float32), (2, 1, 1, 1, 3))
        output = self.function((images - mean) / std)
        return np.asarray(output) if self.on_host else output

    def is_down(self, size: int) -> bool:
        """Whether it now fails on the patterns that it answered at first, so not for an image."""
        try:
            if self.on_host and self.output != "unseen":
                self.raw(_patterns(size))
        except Exception:  # A user's model can raise anything.
            return True
        return False

    def _indices(self, output: Any, count: int) -> Any:
        if not _are_labels(output, count):
            raise UsageError(f"The model must give {count} labels, as it did at first.")
        if not self.on_host:  # A number that is no class leaves no finite logit.
            return output.reshape(count).astype(np.int32)
        return _numbers(output.reshape(count), self.labels)


@dataclasses.dataclass(frozen=True)
class Adopted:
    """A foreign model, its classes (none if it failed its probe), and a record to know it by."""

    model: ForeignModel
    class_names: tuple[str, ...]
    record: dict[str, Any]


def adopt(
    adapted: Adapted,
    class_names: tuple[str, ...],
    preprocessing: Preprocessing,
    normalize: Normalize | None,
) -> Adopted:
    """Runs the model on a few fixed patterns, which shows where it runs and what it gives."""
    _check_input(adapted, preprocessing, normalize)
    model = ForeignModel(adapted.function, _six_numbers(normalize))
    patterns = _patterns(preprocessing.size)
    if adapted.framework in ("onnx", "pytorch") or not _traces(model, patterns):
        model = dataclasses.replace(model, on_host=adapted.framework != "flax")
    run = functools.partial(ForeignModel.raw if model.on_host else _compiled, model)
    try:
        seen = np.asarray(run(patterns))
        if labels_only := _are_labels(seen, _PROBES):
            seen = np.concatenate([run(batch) for batch in _mosaics(preprocessing.size)]).ravel()
    except Exception as error:  # It may yet work on real images, and each gets its own reason.
        _log.warning(
            "The model failed on test patterns of %d pixels a side. If it takes another size, give "
            "that as --size, with a new --out. The error: %r",
            preprocessing.size, error,
        )  # fmt: skip
        seen, labels_only = np.zeros(0), False

    probe: list[Any] = []
    if labels_only:
        model = dataclasses.replace(model, output="labels", labels=class_names)
        _check_labels(seen, class_names)
        probe = list(map(str, seen))
    elif seen.ndim == 2 and seen.dtype.kind not in "OSU":
        seen = seen.astype(np.float32)
        class_names = class_names or tuple(map(str, range(seen.shape[1])))
        model = dataclasses.replace(model, output=_kind_of_scores(seen, class_names))
        probe = np.nan_to_num(seen[:, :_PROBED_CLASSES], neginf=0).ravel().tolist()
    record = {"origin": adapted.framework, "checksum": adapted.checksum, "probe": probe}
    record |= {"class_names": class_names, "normalize": model.normalize}
    record |= {key: getattr(preprocessing, key) for key in ("size", "crop", "interpolation")}
    return Adopted(model, class_names, record)


def _check_labels(seen: np.ndarray, class_names: tuple[str, ...]) -> None:
    if len(class_names) < 2:
        raise UsageError("The model gives labels only. Name all its classes (--class-names).")
    _numbers(seen, class_names)
    if len(set(seen.tolist())) == 1:
        _log.warning(
            "The model gives one label for every test pattern, so a policy or a resumed run "
            "cannot tell if it is changed."
        )


def _numbers(labels: np.ndarray, class_names: tuple[str, ...]) -> np.ndarray:
    numbers = {x: i for i, name in enumerate(class_names) for x in (i, name)}
    if strange := [label for label in labels.tolist() if label not in numbers]:
        raise UsageError(
            f"The label {strange[0]!r} is none of the {len(class_names)} classes, which are "
            "numbered from 0."
        )
    return np.array([numbers[label] for label in labels.tolist()])


def _kind_of_scores(seen: np.ndarray, class_names: tuple[str, ...]) -> Output:
    if len(class_names) != seen.shape[1]:
        raise UsageError(
            f"The model gives {seen.shape[1]} logits, and there are {len(class_names)} class "
            f"names, from {class_names[0]!r}. Give one name for each, with no header."
        )
    if _are_probabilities(seen).all():
        return "probabilities"
    if ((seen >= 0) & (seen <= 1)).all():
        _log.warning(
            "The model's outputs are all from 0 to 1, but do not sum to 1, so they are read as "
            "logits. If they come from a sigmoid, leave that out."
        )
    return "logits"


def _are_probabilities(rows: Any) -> Any:
    return (rows >= 0).all(-1) & (abs(rows.sum(-1) - 1) <= 0.01)


def _check_input(
    adapted: Adapted, preprocessing: Preprocessing, normalize: Normalize | None
) -> None:
    if adapted.size not in (None, preprocessing.size):
        raise UsageError(
            f"The model takes images of {adapted.size} pixels a side, not {preprocessing.size}. "
            "Leave the size (--size) out."
        )
    stated = (*preprocessing.mean, *preprocessing.std) != _NAMED["imagenet"]
    if normalize is None and (stated or adapted.framework in ("onnx", "pytorch")):
        raise UsageError(
            "Say how the model's pixels were normalised in training, with normalize (--normalize): "
            "imagenet, or three means and three deviations, or none if it takes them from 0 to 1."
        )


def _six_numbers(normalize: Normalize | None) -> tuple[float, ...]:
    given: Any = "none" if normalize is None else normalize
    if isinstance(given, str):
        given = _NAMED.get(given.lower()) or given.split(",")
    try:
        numbers = np.array(given, float).reshape(6)
    except ValueError, TypeError:
        numbers = np.zeros(6)
    if not (np.isfinite(numbers).all() and (numbers[:3] <= 1).all() and (numbers[3:] > 0).all()):
        raise UsageError(
            "normalize (--normalize) must be none, imagenet, or three means and three positive "
            f"deviations of pixels from 0 to 1, as in 0.5,0.5,0.5,0.25,0.25,0.25, not {normalize}."
        )
    return tuple(numbers.tolist())


def _patterns(size: int) -> np.ndarray:
    """Coloured waves, with 8 bits so that every machine makes the same."""
    image, y, x, channel = np.ogrid[1 : _PROBES + 1, :size, :size, :3]
    waves = np.sin((image * x + (_PROBES - image) * y) * (2 + image) / size * 3 + image * channel)
    pixels = 128 + 60 * waves + 60 * np.cos(image * (channel + 2))
    return pixels.round().astype(np.float32) / 255


def _mosaics(size: int) -> np.ndarray:
    """Batches of coloured tiles, from coarse to fine."""
    rng, images = np.random.RandomState(0), []  # NumPy never changes this generator's stream.
    for index in range(_LABEL_PROBES):
        tile = np.arange(size) * (2 + index // 2) // size
        low, high = rng.randint(0, 256, (2, 3))
        colours = low + (high - low) * rng.randint(0, 256, (tile[-1] + 1, tile[-1] + 1, 1)) // 255
        images.append(colours[tile][:, tile])
    return np.array(images, np.float32).reshape(-1, _PROBES, size, size, 3) / 255


def _traces(model: ForeignModel, images: np.ndarray) -> bool:
    """Whether JAX sees the computation. One that hides it would be compiled in as a constant."""
    traced = []
    try:
        jax.eval_shape(lambda x: traced.append(isinstance(model.raw(x), jax.core.Tracer)), images)
    except Exception:  # NumPy and other libraries refuse a tracer with errors of their own.
        return False
    return traced[0]


def _are_labels(output: Any, count: int) -> bool:
    return output.shape in ((count,), (count, 1)) and output.dtype.kind in "iubUO"


_compiled = jax.jit(ForeignModel.raw)
