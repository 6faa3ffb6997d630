"""Pretrained weights from Hugging Face, at pinned revisions and checked against known hashes."""

import contextlib
import dataclasses
import hashlib
import json
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import safetensors.numpy

from rads_jax.errors import RadsError
from rads_jax.models.classifier import Preprocessing
from rads_jax.runtime import container
from rads_jax.runtime.container import Tensors
from rads_jax.runtime.files import atomic
from rads_jax.runtime.shipped import cache_dir

_FILE = "model.safetensors"
_STALL_SECONDS, _RETRIES = 20, 3


@dataclasses.dataclass(frozen=True)
class Published:
    """A repository's pinned revision, the SHA-256 of its weights, and how they were evaluated."""

    revision: str
    sha256: str
    preprocessing: Preprocessing


CLASSIFIERS = {
    "timm/resnet50.tv_in1k": Published(
        "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa",
        "5d061a3c593d795bfe682d9b152bafbcf550579873492def3515b46db1189888",
        Preprocessing(crop=0.875),
    ),
    "timm/resnet18.tv_in1k": Published(
        "bbd144b3e5565108aad885f145491d11bc6ce807",
        "694f673df6520a3158624e8a89af086f59923ee4cd7436fe5bc3bc71d295ad81",
        Preprocessing(crop=0.875),
    ),
    "timm/resnet18.a1_in1k": Published(
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
        Preprocessing(crop=0.95, interpolation="bicubic"),
    ),
    "facebook/dinov2-small": Published(
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
        Preprocessing(crop=0.875, interpolation="bicubic"),
    ),
}


@dataclasses.dataclass(frozen=True)
class PublishedEncoder:
    """A VGG repository's revision, and the checksum of its layers up to each of some depths."""

    architecture: str
    revision: str
    checksums: dict[str, str]


ENCODERS = {
    "timm/vgg16.tv_in1k": PublishedEncoder(
        "vgg16",
        "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
        {
            "relu4_1": "bc2ee8129618bc59d86f83f1ab873b0a5b7b27543ed5088e67f7ba5cd397a7a1",
            "pool5": "e1d161cfbbacc36a2c2b1c65f56c51baa6f0e93e511eeca3dba22ab922338a55",
            "relu5_1": "ffcd14c55544e40e03260c616065991ec1ae57422018197a27853bc7cb2860f7",
        },
    ),
    # No copy has been verified, so nothing is pinned and stylizers carry these weights themselves.
    "timm/vgg19.tv_in1k": PublishedEncoder("vgg19", "main", {}),
}
# Those whose convolutions `load_model` takes as a backbone.
BACKBONES = ("timm/vgg16.tv_in1k",)


def classifier_file(name: str) -> Path:
    """The verified weights of a name in `CLASSIFIERS`, downloaded if need be."""
    import huggingface_hub  # Slow to import.

    published = CLASSIFIERS[name]
    path = _supplied_path(name)
    if not path.exists():
        with _explaining(name, published.revision):
            path = Path(huggingface_hub.hf_hub_download(name, _FILE, revision=published.revision))
    if sha256(path) != published.sha256:
        raise _wrong_hash(path.resolve(), name, published.revision)
    return path


def encoder_tensors(name: str, layers: Iterable[str], depth: str) -> Tensors:
    """The `layers` up to `depth` of a name in `ENCODERS`. The rest of its file is not fetched."""
    keys = [f"{layer}.{leaf}" for layer in layers for leaf in ("weight", "bias")]
    published = ENCODERS[name]
    expected = published.checksums.get(depth)
    part = _supplied_path(f"{name}.{depth}")
    path = next((p for p in (part, _supplied_path(name)) if p.exists()), None)
    if path:
        stored = container.read_any(path)
        tensors = {k: stored[k] for k in keys if isinstance(stored, dict) and k in stored}
    else:
        with _explaining(name, published.revision):
            tensors = _fetch_tensors(_url(name, published.revision), keys)
    if expected and container.checksum(tensors) != expected:
        raise _wrong_hash(path or "The download", name, published.revision)
    if path != part:
        with contextlib.suppress(OSError):  # A full or read-only cache costs only time.
            part.parent.mkdir(parents=True, exist_ok=True)
            with atomic(part) as draft:
                draft.write_bytes(safetensors.numpy.save(tensors))
    return tensors


def sha256(path: Path) -> str:
    """The SHA-256 of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _fetch_tensors(url: str, keys: list[str]) -> Tensors:
    from huggingface_hub.utils import build_hf_headers, hf_raise_for_status, http_stream_backoff

    def fetch(start: int, stop: int) -> bytes:
        headers = build_hf_headers() | {"Range": f"bytes={start}-{stop - 1}"}
        with http_stream_backoff(
            "GET",
            url,
            headers=headers,
            follow_redirects=True,
            timeout=_STALL_SECONDS,
            max_retries=_RETRIES,
        ) as response:
            hf_raise_for_status(response)
            if response.status_code != 206:
                raise OSError("the server does not send parts of files")
            return response.read()

    (length,) = struct.unpack("<Q", fetch(0, 8))
    header = json.loads(fetch(8, 8 + length))
    tensors = {}
    for key in keys:
        start, stop = (8 + length + offset for offset in header[key]["data_offsets"])
        tensors[key] = np.frombuffer(fetch(start, stop), "<f4").reshape(header[key]["shape"])
    return tensors


def _supplied_path(name: str) -> Path:
    return cache_dir() / "weights" / f"{name}.safetensors"


def _url(name: str, revision: str) -> str:
    import huggingface_hub

    return huggingface_hub.hf_hub_url(name, _FILE, revision=revision)


def _by_hand(name: str, revision: str) -> str:
    return f"To supply the file by hand, save {_url(name, revision)} as {_supplied_path(name)}"


def _wrong_hash(what: Path | str, name: str, revision: str) -> RadsError:
    return RadsError(
        f"{what} does not have the hash of {name}. Delete any such file and try again. "
        + _by_hand(name, revision)
    )


@contextlib.contextmanager
def _explaining(name: str, revision: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The HTTP client's errors share no other base with the hub's.
        cause = " ".join(str(error).split()) or type(error).__name__
        raise RadsError(
            f"Could not download {name}: {cause}\n{_by_hand(name, revision)}"
        ) from error
