"""Classifiers, by name or from a file."""

import dataclasses
from pathlib import Path
from typing import Any

import jax

from rads_jax.errors import UsageError
from rads_jax.models.classifier import Classifier, Preprocessing
from rads_jax.models.resnet import ResNet
from rads_jax.runtime import container, hub, torch_layouts
from rads_jax.runtime.container import Container
from rads_jax.runtime.devices import PrecisionChoice, resolve_precision
from rads_jax.runtime.files import PathLike
from rads_jax.runtime.shipped import ASSETS, DEFAULT_MODEL
from rads_jax.runtime.style_files import pack_bank, unpack_bank
from rads_jax.style.bank import StyleBank


def load_model(
    source: PathLike = DEFAULT_MODEL, *, precision: PrecisionChoice = "float32"
) -> Classifier:
    """Loads a classifier.

    Args:
        source: A supported Hugging Face name, a model file, or a safetensors file of a
            torchvision or timm ResNet-18 or ResNet-50.
        precision: Of the products: `float32`, `bfloat16`, or `auto` for whichever is faster here.
    """
    arithmetic = resolve_precision(precision)
    path = model_path(source)
    stored, bank = container.read_any(path), None
    if isinstance(stored, Container):
        header, variables = stored.section("model", path)
        network = container.build(ResNet, header["network"])
        preprocessing = container.build(Preprocessing, header["preprocessing"])
        names, origin = tuple(header["class_names"]), header["origin"]
        bank = unpack_bank(stored, path) if "bank" in stored.arrays else None
    else:
        network, variables = torch_layouts.resnet(stored, str(path))
        origin, preprocessing = _identify(str(source), path)
        names = _default_names(network.num_classes)
    network = network.clone(precision=arithmetic)
    return Classifier(jax.device_put(variables), network, names, preprocessing, origin, bank)


def save_model(
    model: Classifier, path: PathLike, bank: StyleBank | None = None, training: Any = None
) -> None:
    """Writes a model file, with `bank` as the model's own styles, or else those that it has.

    `training` is any JSON that says how it was made.
    """
    packed, bank = pack_model(model), model.bank if bank is None else bank
    packed |= Container({"training": training} if training else {}, {})
    container.write(Path(path), packed if bank is None else packed | pack_bank(bank))


def pack_model(model: Classifier) -> Container:
    """The `model` section of a file."""
    if len(model.class_names) != model.network.num_classes:
        raise UsageError(
            f"The model has {model.network.num_classes} classes and {len(model.class_names)} "
            "class names. Give one name for each class."
        )
    header = {
        "network": container.settings(model.network),
        "class_names": list(model.class_names),
        "preprocessing": dataclasses.asdict(model.preprocessing),
        "origin": model.origin,
    }
    return Container({"model": header}, {"model": model.variables})


def model_path(source: PathLike) -> Path:
    """The file behind a name or a path."""
    if str(source) in hub.CLASSIFIERS:
        return hub.classifier_file(str(source))
    if not Path(source).is_file():
        raise UsageError(
            f"{source} is neither a file nor a supported model name ({', '.join(hub.CLASSIFIERS)})."
        )
    return Path(source)


def imagenet_class_names() -> tuple[str, ...]:
    """The 1,000 classes of ImageNet, in the order of their logits."""
    return tuple((ASSETS / "imagenet-classes.txt").read_text("utf-8").splitlines())


def _identify(source: str, path: Path) -> tuple[str, Preprocessing]:
    """A published file is the same model whether it came by name or by path."""
    digest = hub.CLASSIFIERS[source].sha256 if source in hub.CLASSIFIERS else hub.sha256(path)
    for name, published in hub.CLASSIFIERS.items():
        if published.sha256 == digest:
            return f"{name}@{published.revision}", published.preprocessing
    return path.name, Preprocessing(crop=0.875)


def _default_names(count: int) -> tuple[str, ...]:
    return imagenet_class_names() if count == 1000 else tuple(map(str, range(count)))
