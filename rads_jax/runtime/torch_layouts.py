"""Turns PyTorch state dicts into our Flax modules and their variables."""

import re
from typing import Any

import jax
import numpy as np
from flax import linen as nn
from flax.traverse_util import flatten_dict, unflatten_dict

from rads_jax.errors import RadsError
from rads_jax.models.huang import HuangDecoder
from rads_jax.models.resnet import ResNet
from rads_jax.models.vgg import BLOCK_DEPTHS, VGG
from rads_jax.runtime.container import Tensors

# Positions of the convolutions in `pytorch-AdaIN`'s two `Sequential`s.
_ADAIN_ENCODER = (2, 5, 9, 12, 16, 19, 22, 25, 29, 32, 35, 38, 42)
_ADAIN_DECODER = (1, 5, 8, 11, 14, 18, 21, 25, 28)

_RESNET_RENAMES = (
    (r"^conv1", "stem.conv"),
    (r"^bn1", "stem.norm"),
    (r"^fc", "head"),
    (r"^layer(\d)\.(\d+)", lambda m: f"stages_{int(m[1]) - 1}.block{m[2]}"),
    (r"conv(\d)", r"layer\1.conv"),
    (r"bn(\d)", r"layer\1.norm"),
    (r"downsample\.0", "shortcut.conv"),
    (r"downsample\.1", "shortcut.norm"),
)


def resnet(tensors: Tensors, origin: str) -> tuple[ResNet, dict[str, Any]]:
    """A ResNet-18 or ResNet-50 with torchvision's or timm's names."""
    flat = {}
    for key, tensor in tensors.items():
        module, _, leaf = key.rpartition(".")
        for pattern, replacement in _RESNET_RENAMES:
            module = re.sub(pattern, replacement, module)
        if leaf.startswith("running_"):
            flat[f"batch_stats.{module}.{leaf.removeprefix('running_')}"] = tensor
        elif leaf == "weight":
            flat[f"params.{module}.{'scale' if tensor.ndim == 1 else 'kernel'}"] = _kernel(tensor)
        elif leaf != "num_batches_tracked":
            flat[f"params.{module}.{leaf}"] = tensor
    expected = "a torchvision ResNet-18 or ResNet-50"
    _require(tensors, ["fc.weight", "conv1.weight"], origin, expected)
    network = ResNet(
        "resnet50" if "layer1.0.conv3.weight" in tensors else "resnet18",
        num_classes=len(tensors["fc.weight"]),
        width=len(tensors["conv1.weight"]),
    )
    return network, _fit(network, flat, 3, origin, expected)


def vgg_keys(network: VGG) -> dict[str, str]:
    """Our name for each of a VGG's convolutions, and its name in the state dict."""
    names = [name for block in network.layer_names() for name in block]
    if network.normalised:
        return {"input": "0"} | dict(zip(names, map(str, _ADAIN_ENCODER), strict=False))
    # Every convolution is followed by a ReLU, and every block by a pool.
    blocks = [b for b, depth in enumerate(BLOCK_DEPTHS[network.architecture]) for _ in range(depth)]
    return {name: f"features.{2 * i + blocks[i]}" for i, name in enumerate(names)}


def vgg(tensors: Tensors, levels: int, origin: str) -> tuple[VGG, dict[str, Any]]:
    """A VGG-16 or VGG-19 with torchvision's names, or `pytorch-AdaIN`'s `vgg_normalised`."""
    expected = "a torchvision VGG-16 or VGG-19, or pytorch-AdaIN's vgg_normalised"
    normalised = "0.weight" in tensors
    first = "2.weight" if normalised else "features.0.weight"
    _require(tensors, [first], origin, expected)
    architecture = "vgg19" if normalised or "features.16.weight" in tensors else "vgg16"
    network = VGG(architecture, levels, normalised, width=len(tensors[first]))
    return network, _fit(network, _convolutions(tensors, vgg_keys(network)), 3, origin, expected)


def huang_decoder(tensors: Tensors, origin: str) -> tuple[HuangDecoder, dict[str, Any]]:
    """`pytorch-AdaIN`'s decoder."""
    expected = "pytorch-AdaIN's decoder"
    _require(tensors, ["25.weight"], origin, expected)
    network = HuangDecoder(width=len(tensors["25.weight"]))
    flat = _convolutions(tensors, {f"conv{i}": str(key) for i, key in enumerate(_ADAIN_DECODER)})
    return network, _fit(network, flat, 8 * network.width, origin, expected)


def _kernel(weight: np.ndarray) -> np.ndarray:
    return weight.transpose(2, 3, 1, 0) if weight.ndim == 4 else weight.T


def _convolutions(tensors: Tensors, keys: dict[str, str]) -> Tensors:
    return {
        f"params.{name}.{ours}": _kernel(tensors[f"{key}.{theirs}"])
        for name, key in keys.items()
        for ours, theirs in (("kernel", "weight"), ("bias", "bias"))
        if f"{key}.{theirs}" in tensors
    }


def _require(tensors: Tensors, keys: list[str], origin: str, expected: str) -> None:
    for key in keys:
        if key not in tensors:
            raise RadsError(f"{origin} has no tensor {key!r}. Give the weights of {expected}.")


def _fit(network: nn.Module, flat: Tensors, channels: int, origin: str, expected: str) -> Any:
    """`flat` as nested variables, if it has exactly the arrays that `network` needs."""
    example = jax.ShapeDtypeStruct((1, 32, 32, channels), np.float32)
    needed = jax.eval_shape(lambda x: network.init(jax.random.key(0), x), example)
    shapes = {key: leaf.shape for key, leaf in flatten_dict(needed, sep=".").items()}
    found = {key: tensor.shape for key, tensor in flat.items()}
    for key in sorted(shapes.keys() | found.keys()):
        if shapes.get(key) != found.get(key):
            raise RadsError(
                f"{origin} does not fit: {key} is {found.get(key, 'missing')}, and should be "
                f"{shapes.get(key, 'absent')}. Give the weights of {expected}."
            )
    return unflatten_dict({k: np.asarray(v, np.float32, "C") for k, v in flat.items()}, sep=".")
