"""The hardware: which precision suits it, and how arrays are spread over it."""

import functools
import math
from pathlib import Path
from typing import Literal, get_args

import jax
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from rads_jax.errors import UsageError
from rads_jax.models.convolution import Precision

type PrecisionChoice = Precision | Literal["auto"]


def resolve_precision(choice: str) -> Precision:
    """`auto` is bfloat16 where the hardware multiplies it natively, and float32 elsewhere."""
    if choice == "auto":
        return "bfloat16" if _has_bfloat16() else "float32"
    for precision in get_args(Precision):
        if choice == precision:
            return precision
    raise UsageError(f"precision must be auto, float32 or bfloat16, not {choice!r}.")


@functools.cache
def _has_bfloat16() -> bool:
    device = jax.local_devices()[0]
    if device.platform != "cpu":
        # NVIDIA has it from compute capability 8; other accelerators report no such number.
        major = str(getattr(device, "compute_capability", "")).partition(".")[0]
        return not major.isdigit() or int(major) >= 8
    cpuinfo = Path("/proc/cpuinfo")
    return cpuinfo.exists() and "avx512_bf16" in cpuinfo.read_text()


def seeded_key(seed: int) -> jax.Array:
    """The key for a seed. JAX would silently wrap one that does not fit 32 bits."""
    if not 0 <= seed < 2**32:
        raise UsageError(f"seed must be from 0 to {2**32 - 1}, not {seed}.")
    return jax.random.key(seed)


def mesh(**sizes: int) -> Mesh:
    """This host's first devices, arranged along the named axes."""
    count = math.prod(sizes.values())
    return jax.make_mesh(
        tuple(sizes.values()),
        tuple(sizes),
        axis_types=(AxisType.Auto,) * len(sizes),
        devices=jax.local_devices()[:count],
    )


def sharding(over: Mesh, *axes: str | None) -> NamedSharding:
    """Splits an array's leading dimensions along `axes`; with none, copies it to every device."""
    return NamedSharding(over, PartitionSpec(*axes))
