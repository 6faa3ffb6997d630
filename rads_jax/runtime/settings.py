"""Comparing the settings of two runs, of which one may have been stored by an earlier release."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict

# Options that earlier releases did not record, with the values that those ran with.
_ADDED_TO_NSS = {"style_spread": 1.0}
_PROBE = "model.probe"


def differences(one: Mapping[str, Any], other: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    """Both values of each setting that differs, by its dotted key. A missing one is `None`."""
    one, other = _comparable(one), _comparable(other)
    pairs = {key: (one.get(key), other.get(key)) for key in sorted(one.keys() | other.keys())}
    if _PROBE in pairs and not _answer_alike(*pairs.pop(_PROBE)):
        pairs[_PROBE] = "one model's answers", "another's"
    return {key: (a, b) for key, (a, b) in pairs.items() if a != b}


def _answer_alike(one: list[Any] | None, other: list[Any] | None) -> bool:
    """Whether two models answered the test patterns alike, but for another device's rounding."""
    a, b = np.array(one or []), np.array(other or [])
    if not a.size or a.shape != b.shape or a.dtype.kind != b.dtype.kind:
        return one == other
    if a.dtype.kind == "f":
        return bool(abs(a - b).max() <= 0.01 * np.ptp(a))
    return bool((a != b).sum() <= 1)


def _comparable(settings: Mapping[str, Any]) -> dict[str, Any]:
    flat = flatten_dict(json.loads(json.dumps(settings)), sep=".")
    for switch in [key for key in flat if key.endswith("nss.enabled")]:
        added = {switch.removesuffix("enabled") + name: x for name, x in _ADDED_TO_NSS.items()}
        flat = added | flat if flat[switch] else flat | added  # With NSS off they decide nothing.
    return flat
