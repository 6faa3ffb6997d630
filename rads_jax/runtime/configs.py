"""Finding an ml-collections config by name or path, and applying `--config.key=value` to it."""

import ast
import contextlib
import copy
import difflib
import importlib
import pkgutil
import runpy
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from flax.traverse_util import flatten_dict, unflatten_dict
from ml_collections import ConfigDict

from rads_jax.errors import RadsError, UsageError

_PACKAGE = "rads_jax.configs"
# Sections that take any key. A user's method, or the job that a sweep runs, checks it.
_OPEN = ("options", "train", "evaluate")


def load_config(spec: str, overrides: Mapping[str, Any] | None = None) -> ConfigDict:
    """The config `NAME[:OVERLAY]`, where the name is a shipped one or a Python file.

    Args:
        spec: The name. The overlay, if any, is passed to the file's `get_config`.
        overrides: Values by dotted key, as they are or as typed on a command line.
    """
    name, _, overlay = spec.partition(":")
    names = _module(name)
    if "get_config" not in names:
        raise UsageError(
            f"{name} has no get_config(), so it is no config. A method's file is named in a "
            "training config, as its `method`."
        )
    known = names.get("OVERLAYS")
    if overlay and known is not None and overlay not in known:
        raise UsageError(f"Config {name} has no overlay {overlay!r}. It has: {', '.join(known)}.")
    with users_code(f"get_config() in {name}"):
        config = ConfigDict(names["get_config"](*[overlay] if overlay else [])).lock()
    return changed(config, overrides or {})


def changed(config: ConfigDict, overrides: Mapping[str, Any], prefix: str = "") -> ConfigDict:
    """A copy of `config` with `overrides`, as for `load_config`. Errors put `prefix` on keys."""
    config = copy.deepcopy(config)
    for key, value in overrides.items():
        _override(config, key, str(value), prefix)
    return config


def overlays(name: str) -> tuple[str, ...]:
    """Those of a shipped config."""
    return _module(name)["OVERLAYS"]


@contextlib.contextmanager
def users_code(what: str) -> Iterator[None]:
    """Turns whatever a user's own file raises into a `UsageError` about `what`."""
    try:
        yield
    except RadsError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())
        raise UsageError(f"{what} failed: {type(error).__name__}: {cause}") from error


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
    if not (name.endswith(".py") and Path(name).is_file()):
        raise UsageError(
            f"{name} is neither a Python file nor a shipped config ({', '.join(shipped)})."
        )
    with users_code(f"Running {name}"):
        return runpy.run_path(name)


def _override(config: ConfigDict, key: str, text: str, prefix: str) -> None:
    keys = list(flatten_dict(config.to_dict(), sep="."))
    section, *names = key.split(".")
    if key in keys:
        config.update_from_flattened_dict({key: _parse(prefix + key, text, config[key])})
    elif section in _OPEN and section in config and names and all(map(str.isidentifier, names)):
        with config.unlocked(), users_code(f"--config.{prefix}{key}"):
            config.update(unflatten_dict({key: _literal_or_text(text)}, sep="."))
    else:
        (nearest,) = difflib.get_close_matches(key, keys, n=1, cutoff=0)
        raise UsageError(
            f"The config has no key {prefix + key!r}. The nearest is --config.{prefix}{nearest}."
        )


def _literal_or_text(text: str) -> Any:
    try:
        return ast.literal_eval(text.title() if text in ("true", "false") else text)
    except ValueError, SyntaxError:
        return text


def _parse(key: str, text: str, current: Any) -> Any:
    if isinstance(current, str):
        return text
    try:
        return _like(current, ast.literal_eval(text.title() if isinstance(current, bool) else text))
    except ValueError, SyntaxError, TypeError:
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
