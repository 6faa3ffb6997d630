"""Other frameworks' models as functions of NHWC images. A framework is imported only when used."""

import dataclasses
import hashlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from rads_jax.errors import RadsError, UsageError
from rads_jax.models.chunks import pad_rows
from rads_jax.runtime.hub import sha256
from rads_jax.smoothing.votes import as_pytree

_ONNX_INPUTS = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(double)": float}
_ONNX_PROVIDERS = ("CUDAExecutionProvider", "CPUExecutionProvider")


@dataclasses.dataclass(frozen=True)
class Adapted:
    """A model as a function.

    Attributes:
        function: Of float32 images `[batch, height, width, 3]`.
        framework: `onnx`, `pytorch`, `flax`, or `function`, which may be JAX or not.
        checksum: Of the weights, as far as they can be seen from outside.
        size: The side of its input, if the model fixes that.
    """

    function: Callable[[Any], Any]
    framework: str
    checksum: str
    size: int | None = None


def as_function(model: Any) -> Adapted:
    """An ONNX file's path, a PyTorch module, a Flax module with its variables, or a callable."""
    if isinstance(model, Path):
        return _from_onnx(model)
    if "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module):
        return _from_pytorch(model)
    if isinstance(model, nn.Module):
        if model.scope is None:
            raise UsageError("A Flax module needs its variables. Give (module, variables).")
        model = model.unbind()
    if isinstance(model, tuple) and len(model) == 2 and isinstance(model[0], nn.Module):
        return _from_callable(jax.tree_util.Partial(model[0].apply, model[1]), "flax")
    if isinstance(model, type):
        raise UsageError(f"{model.__name__} is a class. Give an instance, with its weights loaded.")
    return _from_callable(as_pytree(model), "function")


def _from_callable(function: Any, framework: str) -> Adapted:
    inner = getattr(function, "func", function)
    digest = hashlib.sha256(getattr(inner, "__qualname__", type(inner).__name__).encode())
    for leaf in jax.tree.leaves(function):
        if isinstance(leaf, jax.Array | np.ndarray) and jax.numpy.isdtype(leaf.dtype, "numeric"):
            digest.update(np.asarray(leaf).tobytes())
    return Adapted(function, framework, digest.hexdigest())


def _from_pytorch(module: Any) -> Adapted:
    import torch

    tensors = [x for x in module.state_dict().values() if isinstance(x, torch.Tensor)]
    like = next((x for x in tensors if x.is_floating_point()), torch.zeros(0))

    def run(images: np.ndarray) -> np.ndarray:
        modes = [(part, part.training) for part in module.modules()]
        try:
            for part, _ in modes:
                part.training = False
            with torch.no_grad():
                output = module(torch.from_numpy(images).permute(0, 3, 1, 2).to(like).contiguous())
        finally:
            for part, training in modes:
                part.training = training
        output = getattr(output, "logits", output)  # As Hugging Face's models answer.
        if not isinstance(output, torch.Tensor):
            raise UsageError(f"The model must give one tensor, and gave a {type(output).__name__}.")
        return (output.float() if output.is_floating_point() else output).cpu().numpy()

    digest = hashlib.sha256()
    for tensor in tensors:
        digest.update(
            (tensor.dequantize() if tensor.is_quantized else tensor.float()).cpu().numpy().tobytes()
        )
    return Adapted(run, "pytorch", digest.hexdigest())


def _from_onnx(path: Path) -> Adapted:
    session = _onnx_session(path)
    inputs = session.get_inputs()
    shape = inputs[0].shape if len(inputs) == 1 else []
    if len(shape) != 4 or 3 not in (shape[1], shape[3]) or inputs[0].type not in _ONNX_INPUTS:
        found = ", ".join(f"{x.type} {x.shape}" for x in inputs)
        raise UsageError(
            f"{path} takes {found}. Export it with one input of floats: "
            "[batch, 3, height, width] or [batch, height, width, 3]."
        )
    axes = (0, 3, 1, 2) if shape[1] == 3 else (0, 1, 2, 3)
    batch, height, width = (
        shape[axes.index(axis)] if isinstance(shape[axes.index(axis)], int) else None
        for axis in range(3)
    )
    if height != width:
        raise UsageError(f"{path} takes {height}x{width} images. Export it for square ones.")
    first, dtype = session.get_outputs()[0].name, _ONNX_INPUTS[inputs[0].type]

    def run(images: np.ndarray) -> np.ndarray:
        size = batch or len(images)
        padded = np.ascontiguousarray(pad_rows(images, size).transpose(axes), dtype)
        chunks = np.split(padded, len(padded) // size)
        outputs = [session.run([first], {inputs[0].name: chunk})[0] for chunk in chunks]
        return np.concatenate(outputs)[: len(images)]

    weights = Path(f"{path}.data")  # Where PyTorch's exporter puts them.
    checksum = "".join(sha256(file) for file in (path, weights) if file.exists())
    return Adapted(run, "onnx", checksum, height)


def _onnx_session(path: Path) -> Any:
    # It reports to its makers unless told otherwise before it starts.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        import onnxruntime
    except ImportError:
        raise UsageError(f"{path} needs onnxruntime. Run: pip install onnxruntime") from None
    options = onnxruntime.SessionOptions()
    # Its idle threads would otherwise spin on the cores that restyling needs.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    providers = [x for x in _ONNX_PROVIDERS if x in onnxruntime.get_available_providers()]
    try:
        return onnxruntime.InferenceSession(path, options, providers)
    except Exception as error:  # Its errors share no narrower base.
        raise RadsError(
            f"{path} cannot be loaded as ONNX ({error}). Copy it again, with any .data file that "
            "was exported beside it."
        ) from None
