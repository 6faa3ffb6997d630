"""A network with its weights, class names and preprocessing, as one callable pytree."""

import dataclasses
from typing import Any, Literal

import jax
import numpy as np
from flax import struct
from jaxtyping import Array, Float

from rads_jax.errors import UsageError
from rads_jax.models.arrays import Maps
from rads_jax.models.chunks import cached_rows, map_chunks
from rads_jax.models.inputs import Images, as_floats, check_images
from rads_jax.models.layers import IMAGENET_MEAN, IMAGENET_STD, standardize
from rads_jax.models.network import Network


@dataclasses.dataclass(frozen=True)
class Preprocessing:
    """How a picture becomes a model's input.

    Attributes:
        size: The side of the square input. Pictures are resized before they are restyled.
        crop: Keep the central square with this share of the shorter side. With `None` the whole
            picture is kept, and its proportions change.
        interpolation: The resampling filter.
        mean: Subtracted from each channel by the model itself, after restyling.
        std: Divides each channel likewise.
    """

    size: int = 224
    crop: float | None = None
    interpolation: Literal["bilinear", "bicubic"] = "bilinear"
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD

    def __post_init__(self) -> None:
        rules = {
            "size": (isinstance(self.size, int) and self.size >= 16, "a whole number from 16 up"),
            "crop": (self.crop is None or 0 < self.crop <= 1, "None, or a share up to 1"),
            "interpolation": (self.interpolation in ("bilinear", "bicubic"), "bilinear or bicubic"),
            "mean": (isinstance(self.mean, tuple) and len(self.mean) == 3, "a tuple of three"),
            "std": (isinstance(self.std, tuple) and len(self.std) == 3, "a tuple of three"),
        }
        for name, (holds, wanted) in rules.items():
            if not holds:
                raise UsageError(f"{name} must be {wanted}, not {getattr(self, name)!r}.")


@struct.dataclass
class Classifier:
    """Called on images `[batch, height, width, 3]`, gives logits `[batch, classes]`.

    Attributes:
        variables: The Flax variables.
        network: The Flax module.
        class_names: One name for each logit.
        preprocessing: How pictures are resized and normalised for this model.
        origin: Where the weights came from.
        bank: The `StyleBank` of its training images, if it carries one.
        stylizer: The `Stylizer` for that bank, if it carries one.
    """

    variables: Any = struct.field(repr=False)
    network: Network = struct.field(pytree_node=False, repr=False)
    class_names: tuple[str, ...] = struct.field(pytree_node=False, repr=False)
    preprocessing: Preprocessing = struct.field(pytree_node=False, default=Preprocessing())
    origin: str = struct.field(pytree_node=False, default="")
    bank: Any = struct.field(default=None, repr=False)
    stylizer: Any = struct.field(default=None, repr=False)

    def __call__(self, images: Images) -> Float[Array, "batch classes"]:
        self.check_head()
        check_images(images, self.network.min_size)
        return self._logits(images)

    def check_head(self) -> None:
        """Raises `UsageError` for a backbone alone."""
        if not self.network.num_classes:
            raise UsageError(
                f"{self.origin or 'The model'} is a backbone, with no classes. Give it to "
                "`rads train` as --config.model, or to `rads vendor` as --model."
            )

    @property
    def open_set(self) -> bool:
        """Whether its last class is `unknown`."""
        return bool(self.network.negatives)

    @property
    def feature_count(self) -> int:
        """The length of what `features` gives for an image."""
        side = self.preprocessing.size
        return jax.eval_shape(self.features, np.zeros((1, side, side, 3), np.uint8)).shape[-1]

    @property
    def head(self) -> Any:
        """The Flax module from features to logits."""
        return self.network.make_head()

    @property
    def head_variables(self) -> dict[str, Any]:
        """The variables of `head`."""
        return {name: parts["head"] for name, parts in self.variables.items() if "head" in parts}

    def with_head(self, variables: dict[str, Any]) -> Classifier:
        """A copy with other `head_variables`."""
        whole = {
            name: self.variables.get(name, {}) | {"head": part}
            for name, part in variables.items()
            if part
        }
        return dataclasses.replace(self, variables=self.variables | whole)

    def backbone(self) -> Classifier:
        """Only what `features` needs. It is the same for all models that differ in the head."""
        variables = {
            name: {key: part for key, part in self.variables.get(name, {}).items() if key != "head"}
            for name in ("params", "batch_stats")
        }
        network = self.network.clone(num_classes=0, negatives=0, head_widths=())
        return Classifier(
            {k: x for k, x in variables.items() if x}, network, (), self.preprocessing
        )

    @jax.jit
    def features(self, images: Images) -> Float[Array, "batch features"]:
        """What the head is given: one pooled vector for each image."""
        check_images(images, self.network.min_size)
        return self.network.bind(self.variables).pool(self.late_features(images)[-1])

    def late_features(self, images: Images) -> tuple[Maps, ...]:
        """The outputs of the network's last two stages.

        Each is `[batch, height, width, channels]`, at its own size.
        """
        x = standardize(as_floats(images), self.preprocessing.mean, self.preprocessing.std)

        def early(chunk: Maps) -> Maps:
            return self.network.bind(self.variables).early(chunk)[-1]

        # Early stages have large maps and few weights, and late ones the reverse. On a CPU the
        # first stay in cache an image at a time, and the second share their weights in a batch.
        return self.network.bind(self.variables).late(map_chunks(early, x, cached_rows(x)))

    @jax.jit
    def _logits(self, images: Images) -> Array:
        return self.network.bind(self.variables).classify(self.late_features(images)[-1])
