"""Classifiers, by name or from a file."""

import dataclasses
from pathlib import Path
from typing import Any

import jax

from rads_jax.errors import UsageError
from rads_jax.models.classifier import Classifier, Preprocessing
from rads_jax.models.network import Network
from rads_jax.models.resnet import LAYOUTS, ResNet
from rads_jax.models.vgg import BLOCK_DEPTHS, VGGBackbone
from rads_jax.models.vit import ViT
from rads_jax.runtime import container, hub, torch_layouts
from rads_jax.runtime.container import Container, Tensors
from rads_jax.runtime.devices import PrecisionChoice, resolve_precision
from rads_jax.runtime.files import PathLike
from rads_jax.runtime.shipped import ASSETS, DEFAULT_MODEL
from rads_jax.runtime.style_files import pack_bank, pack_stylizer, unpack_bank, unpack_stylizer
from rads_jax.style.bank import StyleBank

_NETWORKS: dict[str, type[Network]] = {
    **dict.fromkeys(LAYOUTS, ResNet),
    **dict.fromkeys(BLOCK_DEPTHS, VGGBackbone),
    ViT.architecture: ViT,
}


def load_model(
    source: PathLike = DEFAULT_MODEL, *, precision: PrecisionChoice = "float32"
) -> Classifier:
    """Loads a classifier.

    Args:
        source: A supported Hugging Face name, a model file, or a safetensors file of a
            ResNet-18, ResNet-50, VGG or DINOv2-S. The last two are backbones, with no classes.
        precision: Of the products: `float32`, `bfloat16`, or `auto` for whichever is faster here.
    """
    arithmetic = resolve_precision(precision)
    path, stored = read_weights(source)
    bank = stylizer = None
    if isinstance(stored, Container):
        header, variables = stored.section("model", path)
        network = container.build(_NETWORKS[header["network"]["architecture"]], header["network"])
        preprocessing = container.build(Preprocessing, header["preprocessing"])
        names, origin = tuple(header["class_names"]), header["origin"]
        bank = unpack_bank(stored, path) if "bank" in stored.arrays else None
        if "stylizer" in stored.arrays:
            stylizer = unpack_stylizer(stored, path, precision)
    else:
        verified = str(source) in hub.CLASSIFIERS
        network, variables = torch_layouts.classifier(stored, str(path), verified=verified)
        origin, preprocessing = _identify(str(source), path)
        names = _default_names(network.num_classes)
    network = network.clone(precision=arithmetic)
    variables = jax.device_put(variables)
    return Classifier(variables, network, names, preprocessing, origin, bank, stylizer)


def save_model(
    model: Classifier, path: PathLike, bank: StyleBank | None = None, training: Any = None
) -> None:
    """Writes a model file, with `bank` as the model's own styles, or else those that it has.

    `training` is any JSON that says how it was made.
    """
    packed, bank = pack_model(model), model.bank if bank is None else bank
    packed |= Container({"training": training} if training else {}, {})
    if bank is not None:
        packed |= pack_bank(bank)
    if model.stylizer is not None:
        packed |= pack_stylizer(model.stylizer, whole=True)
    closed = isinstance(model.network, ResNet) and model.class_names and not model.open_set
    container.write(Path(path), packed, version=1 if closed and model.stylizer is None else 2)


def pack_model(model: Classifier) -> Container:
    """The `model` section of a file."""
    if len(model.class_names) != model.network.num_classes:
        raise UsageError(
            f"The model has {model.network.num_classes} classes and {len(model.class_names)} "
            "class names. Give one name for each class."
        )
    network = container.settings(model.network)
    if not model.open_set:  # As in version 1, whose checksums identify models in unfinished runs.
        del network["negatives"], network["head_widths"]
    header = {
        "network": network,
        "class_names": list(model.class_names),
        "preprocessing": dataclasses.asdict(model.preprocessing),
        "origin": model.origin,
    }
    return Container({"model": header}, {"model": model.variables})


def read_weights(source: PathLike) -> tuple[Path, Container | Tensors]:
    """The file behind a name or a path, and what it holds."""
    name = str(source)
    if name in hub.BACKBONES:
        layers = torch_layouts.vgg_backbone_keys(hub.ENCODERS[name].architecture).values()
        return Path(name), hub.encoder_tensors(name, layers, "pool5")
    if name not in hub.CLASSIFIERS and not Path(source).is_file():
        known = ", ".join([*hub.CLASSIFIERS, *hub.BACKBONES])
        raise UsageError(f"{source} is neither a file nor a supported model name ({known}).")
    path = hub.classifier_file(name) if name in hub.CLASSIFIERS else Path(source)
    return path, container.read_any(path)


def imagenet_class_names() -> tuple[str, ...]:
    """The 1,000 classes of ImageNet, in the order of their logits."""
    return tuple((ASSETS / "imagenet-classes.txt").read_text("utf-8").splitlines())


def _identify(source: str, path: Path) -> tuple[str, Preprocessing]:
    """A published file is the same model whether it came by name or by path."""
    if source in hub.BACKBONES:
        return f"{source}@{hub.ENCODERS[source].revision}", Preprocessing(crop=0.875)
    digest = hub.CLASSIFIERS[source].sha256 if source in hub.CLASSIFIERS else hub.sha256(path)
    for name, published in hub.CLASSIFIERS.items():
        if published.sha256 == digest:
            return f"{name}@{published.revision}", published.preprocessing
    return path.name, Preprocessing(crop=0.875)


def _default_names(count: int) -> tuple[str, ...]:
    return imagenet_class_names() if count == 1000 else tuple(map(str, range(count)))
