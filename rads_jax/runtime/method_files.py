"""Training methods, by name or from a user's own file."""

import importlib.util
import sys
from collections.abc import Callable
from pathlib import Path

from ml_collections import ConfigDict

from rads_jax.errors import UsageError
from rads_jax.methods.base import Method
from rads_jax.methods.erm import ERM
from rads_jax.methods.nss import NSS
from rads_jax.methods.rsc import RSC
from rads_jax.methods.sagnet import SagNet
from rads_jax.runtime.configs import users_code
from rads_jax.runtime.hub import sha256

METHODS: dict[str, Callable[..., Method]] = {"erm": ERM, "rsc": RSC, "sagnet": SagNet}


def load_method(config: ConfigDict) -> tuple[Method, str]:
    """The method that a config describes, and a name for it that changes with a user's code."""
    if config.method in METHODS:
        if config.options:
            raise UsageError(
                f"--config.options are for a method of your own, and {config.method} takes none."
            )
        method, name = METHODS[config.method](**config.get(config.method, {})), config.method
    else:
        method, name = _own_method(config.method, config.options)
    nss = config.nss.to_dict()
    return NSS(method, **nss) if nss.pop("enabled") else method, name


def _own_method(spec: str, options: ConfigDict) -> tuple[Method, str]:
    file, _, name = spec.rpartition(":")
    path = Path(file)
    found = importlib.util.spec_from_file_location("rads_own_method", path)
    if not (found and found.loader and path.is_file()):
        raise UsageError(
            f"--config.method must be {', '.join(METHODS)}, or FILE.py:CLASS for a file that "
            f"exists, not {spec!r}. For NSS, set --config.nss.enabled=true."
        )
    # Dataclasses look their module up while it runs.
    module = sys.modules[found.name] = importlib.util.module_from_spec(found)
    with users_code(f"Making {spec}"):
        found.loader.exec_module(module)
        method = getattr(module, name)(**options)
    if not isinstance(method, Method):
        raise UsageError(f"{spec} must be a subclass of rads_jax.Method.")
    return method, f"{name}@{sha256(path)[:16]}"
