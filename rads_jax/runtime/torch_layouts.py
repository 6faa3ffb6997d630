"""Turns PyTorch state dicts into our Flax modules and their variables."""

import itertools
import math
import re
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np
from flax import linen as nn
from flax.traverse_util import flatten_dict, unflatten_dict

from rads_jax.errors import RadsError
from rads_jax.models.huang import HuangDecoder
from rads_jax.models.network import STAGE_PARTS, Network
from rads_jax.models.resnet import ResNet
from rads_jax.models.vgg import BLOCK_DEPTHS, VGG, VGGBackbone
from rads_jax.models.vit import DEPTH, ViT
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


_VIT_RENAMES = (
    (r"^embeddings\.patch_embeddings\.projection", "stem.embedding"),
    (r"^layernorm", "stages_3.norm"),
    (r"norm1", "attention.norm"),
    (r"norm2", "perceptron.norm"),
    (r"attention\.attention", "attention"),
    (r"output\.dense|fc2", "out"),
    (r"fc1", "hidden"),
    (r"mlp", "perceptron"),
    (r"layer_scale1\.lambda1", "attention.gain"),
    (r"layer_scale2\.lambda1", "perceptron.gain"),
    (r"^encoder\.layer\.(\d+)\.(\w+)", lambda m: _vit_branch(int(m[1]), m[2])),
    (r"norm\.weight", "norm.scale"),
    (r"weight", "kernel"),
)


def classifier(
    tensors: Tensors, origin: str, *, verified: bool = False
) -> tuple[Network, dict[str, Any]]:
    """Whichever ResNet, DINOv2 or VGG these are the weights of. The last two have no head.

    Weights that are `verified` by their hash are known to fit, and to check takes a second.
    """
    if "embeddings.cls_token" in tensors:
        return _dinov2(tensors, origin)
    if "features.0.weight" in tensors:
        return _vgg_backbone(tensors, origin)
    return _resnet(tensors, origin, verified)


def _resnet(tensors: Tensors, origin: str, verified: bool) -> tuple[ResNet, dict[str, Any]]:
    """A ResNet-18 or ResNet-50 with torchvision's or timm's names."""
    flat = {}
    for key, tensor in tensors.items():
        module, _, leaf = _renamed(key, _RESNET_RENAMES).rpartition(".")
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
    return network, _nested(flat) if verified else _fit(network, flat, 3, origin, expected)


def _dinov2(tensors: Tensors, origin: str) -> tuple[ViT, dict[str, Any]]:
    expected, own = "DINOv2-S, with the names of transformers", dict(tensors)
    _require(own, ["embeddings.position_embeddings"], origin, expected)
    own.pop("embeddings.mask_token", None)
    token, positions = (own.pop(f"embeddings.{x}")[0] for x in ("cls_token", "position_embeddings"))
    width, side = token.shape[-1], math.isqrt(len(positions))
    flat = {
        f"params.{_renamed(key, _VIT_RENAMES)}": _kernel(x).reshape(-1, len(x)) if x.ndim > 1 else x
        for key, x in own.items()
    } | {
        "params.stem.token": token[0] + positions[0],
        "params.stem.positions": positions[-(side**2) :].reshape(side, side, -1),
    }
    module = ViT(num_classes=0, width=width)
    return module, _fit(module, flat, 3, origin, expected)


def _vit_branch(layer: int, kind: str) -> str:
    return f"stages_{layer // DEPTH}.{kind}{layer % DEPTH}"


def _vgg_backbone(tensors: Tensors, origin: str) -> tuple[VGGBackbone, dict[str, Any]]:
    architecture = "vgg19" if "features.16.weight" in tensors else "vgg16"
    module = VGGBackbone(architecture, num_classes=0, width=len(tensors["features.0.weight"]))
    flat = _convolutions(tensors, vgg_backbone_keys(architecture))
    return module, _fit(module, flat, 3, origin, "a torchvision VGG-16 or VGG-19")


def vgg_backbone_keys(architecture: str) -> dict[str, str]:
    """Our name for each convolution of a whole VGG, and its name in torchvision's state dict."""
    blocks = zip(itertools.chain(*STAGE_PARTS), BLOCK_DEPTHS[architecture], strict=True)
    layers = [(b, f"{part}.conv{i}") for b, (part, n) in enumerate(blocks) for i in range(n)]
    # Every convolution is followed by a ReLU, and every block by a pool.
    return {name: f"features.{2 * i + block}" for i, (block, name) in enumerate(layers)}


def vgg_keys(network: VGG) -> dict[str, str]:
    """Our name for each of a VGG's convolutions, and its name in the state dict."""
    names = [name for block in network.layer_names() for name in block]
    if network.normalised:
        return {"input": "0"} | dict(zip(names, map(str, _ADAIN_ENCODER), strict=False))
    return dict(zip(names, vgg_backbone_keys(network.architecture).values(), strict=False))


def vgg(
    tensors: Tensors, levels: int, origin: str, *, verified: bool = False
) -> tuple[VGG, dict[str, Any]]:
    """A VGG-16 or VGG-19 with torchvision's names, or `pytorch-AdaIN`'s `vgg_normalised`."""
    expected = "a torchvision VGG-16 or VGG-19, or pytorch-AdaIN's vgg_normalised"
    normalised = "0.weight" in tensors
    first = "2.weight" if normalised else "features.0.weight"
    _require(tensors, [first], origin, expected)
    architecture = "vgg19" if normalised or "features.16.weight" in tensors else "vgg16"
    network = VGG(architecture, levels, normalised, width=len(tensors[first]))
    flat = _convolutions(tensors, vgg_keys(network))
    return network, _nested(flat) if verified else _fit(network, flat, 3, origin, expected)


def huang_decoder(tensors: Tensors, origin: str) -> tuple[HuangDecoder, dict[str, Any]]:
    """`pytorch-AdaIN`'s decoder."""
    expected = "pytorch-AdaIN's decoder"
    _require(tensors, ["25.weight"], origin, expected)
    network = HuangDecoder(width=len(tensors["25.weight"]))
    flat = _convolutions(tensors, {f"conv{i}": str(key) for i, key in enumerate(_ADAIN_DECODER)})
    return network, _fit(network, flat, 8 * network.width, origin, expected)


def _renamed(key: str, renames: Iterable[tuple[str, Any]]) -> str:
    for pattern, replacement in renames:
        key = re.sub(pattern, replacement, key)
    return key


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
    return _nested(flat)


def _nested(flat: Tensors) -> Any:
    return unflatten_dict({k: np.asarray(v, np.float32, "C") for k, v in flat.items()}, sep=".")
