"""State dicts from `torch.save`, read with no PyTorch and without running anything in them.

PyTorch's own restricted loader refuses the format of before 1.6, which pytorch-AdaIN's files have.
"""

import collections
import pickle
import struct
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np

from rads_jax.errors import RadsError
from rads_jax.runtime.container import Tensors

_DTYPES = {"HalfStorage": "<f2", "FloatStorage": "<f4", "DoubleStorage": "<f8"}


def read_state_dict(path: Path) -> Tensors:
    """The floating-point tensors of a `.pth` file, as float32."""
    with path.open("rb") as file:
        try:
            zipped = file.read(2) == b"PK"
            file.seek(0)
            state, storages = _read_zip(file) if zipped else _read_stream(file)
            return {name: _tensor(storages, *place) for name, place in state.items()}
        except Exception:  # A damaged pickle can raise anything.
            raise RadsError(
                f"{path} is damaged, or holds more than a state dict of floating-point tensors. "
                "Download it again."
            ) from None


class _Unpickler(pickle.Unpickler):
    """Knows only dicts and tensors, and gives each tensor as its place in a storage."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.dtypes: dict[str, np.dtype] = {}

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "collections", "OrderedDict":
                return collections.OrderedDict
            case "torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda *arguments: arguments[:4]
            case "torch" | "torch.cuda", _ if name in _DTYPES:
                return _DTYPES[name]
        raise pickle.UnpicklingError(f"{module}.{name}")

    def persistent_load(self, saved: Any) -> str:
        _, dtype, key, _, _, *view = saved
        if any(view):
            raise pickle.UnpicklingError("a view of a storage")
        self.dtypes[key] = np.dtype(dtype)
        return key


def _read_zip(file: IO[bytes]) -> tuple[Any, Tensors]:
    with zipfile.ZipFile(file) as archive:
        (folder,) = zipfile.Path(archive).iterdir()
        with (folder / "data.pkl").open("rb") as pickled:
            reader = _Unpickler(pickled)
            state = reader.load()
        return state, {
            key: np.frombuffer((folder / "data" / key).read_bytes(), dtype)
            for key, dtype in reader.dtypes.items()
        }


def _read_stream(file: IO[bytes]) -> tuple[Any, Tensors]:
    for _ in ("magic number", "version", "platform"):
        _Unpickler(file).load()
    reader = _Unpickler(file)
    state, storages = reader.load(), {}
    for key in _Unpickler(file).load():
        (count,), dtype = struct.unpack("<Q", file.read(8)), reader.dtypes[key]
        storages[key] = np.frombuffer(file.read(count * dtype.itemsize), dtype, count)
    return state, storages


def _tensor(storages: Tensors, key: str, start: int, shape: Any, strides: Any) -> np.ndarray:
    data = storages[key]
    # NumPy checks that this stays inside the storage.
    view: np.ndarray = np.ndarray(
        shape, data.dtype, data, start * data.itemsize, [x * data.itemsize for x in strides]
    )
    if view.size > data.size:
        raise ValueError("a tensor is larger than its storage")
    return view.astype(np.float32)
