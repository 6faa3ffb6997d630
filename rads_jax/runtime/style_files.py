"""Encoders, stylizers and style banks, by name or from a file."""

import dataclasses
from pathlib import Path
from typing import Any

import jax

from rads_jax.errors import RadsError, UsageError
from rads_jax.models.vgg import VGG
from rads_jax.runtime import container, hub, shipped, torch_layouts
from rads_jax.runtime.container import Container, Tensors
from rads_jax.runtime.devices import PrecisionChoice, resolve_precision
from rads_jax.runtime.files import PathLike
from rads_jax.runtime.torch_files import read_state_dict
from rads_jax.style.adain import Moments
from rads_jax.style.bank import StyleBank
from rads_jax.style.encoder import Encoder
from rads_jax.style.stylizer import DECODERS, Stylizer


def load_encoder(
    source: PathLike, *, levels: int = 4, precision: PrecisionChoice = "float32"
) -> Encoder:
    """Loads a VGG up to relu<levels>_1.

    Args:
        source: A supported Hugging Face name, a stylizer file, or a safetensors file of a
            torchvision VGG-16 or VGG-19 or of `pytorch-AdaIN`'s `vgg_normalised`.
        levels: 4, or 5 for a style loss that reaches relu5_1.
        precision: As in `load_model`.
    """
    name = str(source)
    if name in hub.ENCODERS:
        layers = torch_layouts.vgg_keys(VGG(hub.ENCODERS[name].architecture, levels)).values()
        stored: Container | Tensors = hub.encoder_tensors(name, layers, f"relu{levels}_1")
    else:
        stored, name = container.read_any(Path(source)), Path(source).name
    if isinstance(stored, Container):
        encoder = load_stylizer(source, precision=precision).encoder
        if encoder.network.levels != levels:
            raise UsageError(f"{source} holds no relu{levels}_1. Give the whole VGG's weights.")
        return encoder
    verified = name in hub.ENCODERS and f"relu{levels}_1" in hub.ENCODERS[name].checksums
    return _encoder(*torch_layouts.vgg(stored, levels, name, verified=verified), name, precision)


def load_stylizer(
    source: PathLike = shipped.DEFAULT_STYLIZER, *, precision: PrecisionChoice = "float32"
) -> Stylizer:
    """Loads the shipped stylizer, or a stylizer file. `precision` is as in `load_model`."""
    path = shipped.resolve(source)
    return unpack_stylizer(container.read(path), path, precision)


def unpack_stylizer(stored: Container, path: Path, precision: PrecisionChoice) -> Stylizer:
    """The stylizer in a file that has been read from `path`."""
    header, arrays = stored.section("stylizer", path)
    wanted = header["encoder"]
    if "encoder" in arrays:
        network = container.build(VGG, wanted["network"])
        encoder = _encoder(network, arrays["encoder"], wanted["origin"], precision)
    else:
        encoder = load_encoder(wanted["origin"], precision=precision)
    if encoder.checksum != wanted["checksum"]:
        raise RadsError(
            f"The decoder in {path} was trained on another encoder than {encoder.origin}. "
            "Train it again with this one."
        )
    settings = header["network"] | {"precision": encoder.network.precision}
    decoder: Any = container.build(DECODERS[header["design"]], settings)
    return Stylizer(encoder, jax.device_put(arrays["decoder"]), decoder, header["name"])


def save_stylizer(stylizer: Stylizer, path: PathLike, training: Any = None) -> None:
    """Writes a stylizer file. `training` is any JSON that says how it was made."""
    packed = pack_stylizer(stylizer)
    container.write(Path(path), packed | Container({"training": training} if training else {}, {}))


def pack_stylizer(stylizer: Stylizer, *, whole: bool = False) -> Container:
    """The `stylizer` section of a file. Unless `whole`, it lacks an encoder with a pinned name."""
    encoder = stylizer.encoder
    header = {
        "name": stylizer.name,
        "design": next(k for k, design in DECODERS.items() if isinstance(stylizer.decoder, design)),
        "network": container.settings(stylizer.decoder),
        "encoder": {
            "network": container.settings(encoder.network),
            "origin": encoder.origin,
            "checksum": encoder.checksum,
        },
    }
    arrays = {"decoder": stylizer.variables}
    if whole or encoder.origin not in hub.ENCODERS or not hub.ENCODERS[encoder.origin].checksums:
        arrays["encoder"] = encoder.variables
    return Container({"stylizer": header}, {"stylizer": arrays})


def import_adain(encoder: PathLike, decoder: PathLike) -> Stylizer:
    """A stylizer from `pytorch-AdaIN`'s `vgg_normalised.pth` and `decoder.pth`.

    Only their tensors are read. Nothing in them is run, and PyTorch is not needed.
    """
    network, variables = torch_layouts.vgg(read_state_dict(Path(encoder)), 4, str(encoder))
    if not network.normalised:
        raise UsageError(
            f"{encoder} is a torchvision VGG, and pytorch-AdaIN's decoder was trained on another "
            "encoder. Give vgg_normalised.pth."
        )
    module, weights = torch_layouts.huang_decoder(read_state_dict(Path(decoder)), str(decoder))
    vgg = _encoder(network, variables, Path(encoder).name, "float32")
    return Stylizer(vgg, jax.device_put(weights), module, "pytorch-adain")


def load_bank(source: PathLike = shipped.DEFAULT_BANK) -> StyleBank:
    """Loads the shipped bank of photograph styles, a bank file, or the bank in a model file."""
    path = shipped.resolve(source)
    return unpack_bank(container.read(path), path)


def unpack_bank(stored: Container, path: Path) -> StyleBank:
    """The bank in a file that has been read from `path`."""
    header, arrays = stored.section("bank", path)
    levels = tuple(Moments(**arrays[f"level{i}"]) for i in range(header["levels"]))
    bank = StyleBank(levels, arrays["domains"], tuple(header["domains"]), header["encoder"])
    return jax.device_put(bank)


def save_bank(bank: StyleBank, path: PathLike) -> None:
    """Writes a bank file. It holds statistics and domain names, and no image or path."""
    container.write(Path(path), pack_bank(bank))


def pack_bank(bank: StyleBank) -> Container:
    """The `bank` section of a file."""
    header = {
        "styles": len(bank),
        "levels": len(bank.levels),
        "domains": list(bank.domain_names),
        "encoder": bank.encoder,
    }
    arrays = {f"level{i}": dataclasses.asdict(level) for i, level in enumerate(bank.levels)}
    return Container({"bank": header}, {"bank": arrays | {"domains": bank.domains}})


def _encoder(network: VGG, variables: Any, origin: str, precision: str) -> Encoder:
    checksum = container.checksum(variables, container.settings(network))
    network = network.clone(precision=resolve_precision(precision))
    return Encoder(jax.device_put(variables), network, origin, checksum)
