"""Finding an ml-collections config by name or path, and applying `--config.key=value` to it."""

import ast
import difflib
import importlib
import pkgutil
import runpy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flax.traverse_util import flatten_dict
from ml_collections import ConfigDict

from rads_jax.errors import UsageError

_PACKAGE = "rads_jax.configs"


def load_config(spec: str, overrides: Mapping[str, str] | None = None) -> ConfigDict:
    """The config `NAME[:OVERLAY]`, where the name is a shipped one or a Python file.

    Args:
        spec: The name. The overlay, if any, is passed to the file's `get_config`.
        overrides: Values as typed on a command line, by dotted key.
    """
    name, _, overlay = spec.partition(":")
    names = _module(name)
    known = names.get("OVERLAYS")
    if overlay and known is not None and overlay not in known:
        raise UsageError(f"Config {name} has no overlay {overlay!r}. It has: {', '.join(known)}.")
    try:
        config = ConfigDict(names["get_config"](*[overlay] if overlay else [])).lock()
    except Exception as error:  # The file is the user's own code.
        cause = " ".join(str(error).split())
        raise UsageError(
            f"get_config() in {name} failed: {type(error).__name__}: {cause}"
        ) from error

    keys = list(flatten_dict(config.to_dict(), sep="."))
    for key, text in (overrides or {}).items():
        if key not in keys:
            (nearest,) = difflib.get_close_matches(key, keys, n=1, cutoff=0)
            raise UsageError(f"The config has no key {key!r}. The nearest is --config.{nearest}.")
        config.update_from_flattened_dict({key: _parse(key, text, config[key])})
    return config


def check_rules(
    values: Mapping[str, Any], rules: Mapping[str, tuple[Any, str]], prefix: str = ""
) -> None:
    """Raises `UsageError` for the first key whose rule, `(holds, what is wanted)`, is broken."""
    for key, (holds, wanted) in rules.items():
        if not holds:
            raise UsageError(f"--config.{prefix}{key} must be {wanted}, not {values[key]!r}.")


def _module(name: str) -> Mapping[str, Any]:
    modules = pkgutil.iter_modules(importlib.import_module(_PACKAGE).__path__)
    shipped = [module.name for module in modules if not module.name.startswith("_")]
    if name in shipped:
        return vars(importlib.import_module(f"{_PACKAGE}.{name}"))
    if not Path(name).is_file():
        raise UsageError(f"{name} is neither a file nor a shipped config ({', '.join(shipped)}).")
    return runpy.run_path(name)


def _parse(key: str, text: str, current: Any) -> Any:
    if isinstance(current, str):
        return text
    try:
        return _like(current, ast.literal_eval(text.title() if isinstance(current, bool) else text))
    except (ValueError, SyntaxError, TypeError):
        raise UsageError(
            f"--config.{key} must be a value like {current!r}, not {text!r}."
        ) from None


def _like(current: Any, value: Any) -> Any:
    if isinstance(current, tuple) and current:
        return tuple(_like(current[0], item) for item in value)
    if type(current) is float and type(value) is int:
        return float(value)
    if current is not None and type(value) is not type(current):
        raise TypeError
    return value
