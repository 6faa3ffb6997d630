"""The one file format: safetensors, with a versioned and checksummed JSON header.

Reading it runs no code from the file. `docs/formats.md` specifies it.
"""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from rads_jax.errors import RadsError, UsageError
from rads_jax.runtime.files import atomic, check_writable

FORMAT_VERSION = 2
_HEADER_KEY = "rads_jax"
_PICKLES = (".pt", ".pth", ".ckpt", ".pkl", ".pickle", ".bin")

type Tensors = dict[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Container:
    """A file's JSON header and its arrays, both keyed by section (`model`, `bank`, ...)."""

    header: dict[str, Any]
    arrays: dict[str, Any]

    def __or__(self, other: Container) -> Container:
        return Container(self.header | other.header, self.arrays | other.arrays)

    def section(self, name: str, path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
        """One section's header and arrays. `path` is for the error if there is none."""
        if name not in self.arrays:
            raise UsageError(
                f"{path} holds a {' and a '.join(self.arrays)}, and no {name}. "
                f"Give a file with a {name}."
            )
        return self.header[name], self.arrays[name]

    def checksum(self) -> str:
        """Identifies the contents."""
        return checksum(self.arrays, self.header)


def settings(module: Any) -> dict[str, Any]:
    """What defines a Flax module's architecture, as JSON. Precision is chosen on loading."""
    names = [field.name for field in dataclasses.fields(module)]
    return {n: getattr(module, n) for n in names if n not in ("parent", "name", "precision")}


def build[T](kind: Callable[..., T], stored: Mapping[str, Any]) -> T:
    """A module or dataclass from its JSON, with tuples for lists so that it can be hashed."""
    return kind(**{k: tuple(v) if isinstance(v, list) else v for k, v in stored.items()})


def checksum(arrays: Mapping[str, Any], header: Any = None) -> str:
    """The SHA-256 of a header and of nested arrays, with their names, types and shapes."""
    digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    for name, array in sorted(_flatten(arrays).items()):
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def write(path: Path, container: Container, version: int = 1) -> None:
    """Saves `container`, whole or not at all. `version` is the first that can hold it."""
    header = container.header | {"format_version": version}
    header["checksum"] = checksum(container.arrays, header)
    metadata = {_HEADER_KEY: json.dumps(header)}
    tensors = _finite(_flatten(container.arrays), f"What was to be saved as {path}")
    check_writable(path.parent)
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic(path) as draft:
        draft.write_bytes(safetensors.numpy.save(tensors, metadata))


def read(path: Path) -> Container:
    """Loads and verifies a file of ours."""
    found = read_any(path)
    if not isinstance(found, Container):
        raise RadsError(
            f"{path} holds bare weights, without a rads_jax header. Give a file that rads wrote."
        )
    return found


def read_any(path: Path) -> Container | Tensors:
    """Loads a safetensors file: ours, verified, or anyone else's as bare tensors."""
    if not path.is_file():
        raise UsageError(f"{path} is not a file. Check the path.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, TypeError) as error:
        cause = f"is damaged, or is not a safetensors file ({error}). Copy it again."
        if path.suffix.lower() in _PICKLES:
            cause = (
                "is not a safetensors file. Pickles are refused, because opening one can run code. "
                "Export it to ONNX, or load it in my_model.py and give --model my_model:net."
            )
        raise RadsError(f"{path} {cause}") from None
    if _HEADER_KEY not in metadata:
        return _finite(tensors, path)
    damaged = RadsError(f"{path} fails its checksum, so it was altered or damaged. Copy it again.")
    try:
        header = json.loads(metadata[_HEADER_KEY])
        version, expected = int(header["format_version"]), header.pop("checksum")
    except ValueError, KeyError, TypeError:
        raise damaged from None
    check_version(path, version, FORMAT_VERSION)
    if checksum(tensors, header) != expected:
        raise damaged
    return Container(
        header | {"checksum": expected}, unflatten_dict(_finite(tensors, path), sep="/")
    )


def check_version(path: Path, version: int, newest: int) -> None:
    """Raises `RadsError` if a later release wrote `path`."""
    if version > newest:
        raise RadsError(
            f"{path} has format version {version}, and this release reads up to "
            f"{newest}. Upgrade rads_jax."
        )


def _finite(tensors: Tensors, what: Path | str) -> Tensors:
    for name, tensor in tensors.items():
        if not np.isfinite(tensor).all():
            raise RadsError(f"{what} has NaN or infinity in {name}. Give weights that are finite.")
    return tensors


def _flatten(arrays: Mapping[str, Any]) -> Tensors:
    flat = flatten_dict(dict(arrays), sep="/")
    return {name: np.asarray(array, order="C") for name, array in flat.items()}
