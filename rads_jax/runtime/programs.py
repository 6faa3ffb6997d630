"""Traced programs on disk, beside JAX's compiled ones.

JAX finds a compiled program only by tracing it again, which for TT-NSS takes longer than all the
rest of a command's start.
"""

import contextlib
import functools
import gzip
import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import flax
import jax

import rads_jax
from rads_jax.runtime.files import atomic


def remembered[R](function: Callable[..., R], *fixed: Any, **static: Any) -> Callable[[Any], R]:
    """`lambda x: function(x, *fixed, **static)` under `jit`, traced once for all who share a cache.

    All that it runs must be this package's code, since a change to any other would go unseen.
    """
    leaves, tree = jax.tree.flatten(fixed)
    types = tuple(map(jax.typeof, leaves))
    program = functools.cache(
        lambda own: _program(
            function, tree, (own, *types), tuple(static.items()), repr(jax.config.values)
        )
    )
    return lambda x: program(jax.typeof(x))(x, *leaves)


def returnable(kind: type) -> None:
    """Lets a remembered function give this Flax dataclass, whose static fields must be JSON."""
    jax.export.register_pytree_node_serialization(
        kind,
        serialized_name=f"rads_jax.{kind.__name__}",
        serialize_auxdata=lambda fields: json.dumps(fields).encode(),
        deserialize_auxdata=lambda stored: tuple(json.loads(stored)),
    )


@functools.lru_cache(maxsize=32)
def _program(
    function: Callable[..., Any],
    tree: Any,
    types: tuple[Any, ...],
    static: tuple[Any, ...],
    settings: str,
) -> Callable[..., Any]:
    @jax.jit
    def flat(x: Any, *leaves: Any) -> Any:
        return function(x, *tree.unflatten(leaves), **dict(static))

    folder = jax.config.jax_enable_compilation_cache and jax.config.jax_compilation_cache_dir
    if not folder or "://" in folder or not (source := _source()):
        return flat
    versions = source, jax.__version__, flax.__version__, settings
    identity = versions, jax.local_devices(), function.__qualname__, tree, types, static
    path = Path(folder, f"{hashlib.sha256(repr(identity).encode()).hexdigest()}.traced")
    try:
        program = jax.export.deserialize(bytearray(gzip.decompress(path.read_bytes())))
    except Exception:  # It is missing or damaged, and the errors of damage share no base.
        shapes = [jax.ShapeDtypeStruct(x.shape, x.dtype, weak_type=x.weak_type) for x in types]
        stored = jax.export.export(flat)(*shapes).serialize()
        with contextlib.suppress(OSError):  # A full or read-only cache costs only time.
            path.parent.mkdir(parents=True, exist_ok=True)
            with atomic(path) as draft:
                draft.write_bytes(gzip.compress(stored))
        program = jax.export.deserialize(stored)  # As later runs will have it, for JAX's cache.
    return jax.jit(program.call)


def _source() -> str | None:
    """Identifies the package's code, unless that has changed since this process imported it."""
    files = sorted(Path(rads_jax.__file__).parent.rglob("*.py"))
    digest = hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()
    return digest if all(x.stat().st_ctime < rads_jax._IMPORTED_AT for x in files) else None
