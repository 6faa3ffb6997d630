"""Policies: a calibrated rule, what it promises, and the gate that it was calibrated on."""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rads_jax.errors import RadsError, UsageError
from rads_jax.runtime import container
from rads_jax.runtime.files import PathLike, write_json
from rads_jax.runtime.settings import differences

FORMAT_VERSION = 1

_MAX_BYTES = 10_000_000
_SHOWN = 60  # Characters of a value in a message.


@dataclasses.dataclass(frozen=True)
class Policy:
    """What `calibrate` gives, and `Gate` takes as `policy`. docs/formats.md has every key.

    Attributes:
        score: One of `SCORES`.
        threshold: The least score to accept.
        target: `max_error` or `review_budget`, and the `significance`.
        measured: On the calibration images: this rule's counts and bound, and each score's best.
        health: The health check's figures and warnings.
        options: Those of `Gate` that the policy supplies, unless they are given.
        settings: Everything that decides the votes. A gate with any other is refused.
    """

    score: str
    threshold: float
    target: dict[str, float]
    measured: dict[str, Any]
    health: dict[str, Any]
    options: dict[str, Any]
    settings: dict[str, Any]

    @property
    def promise(self) -> str:
        """The guarantee, with its condition."""
        if "max_error" in self.target:
            claim = f"at most {100 * self.target['max_error']:g}% of the accepted images are wrong"
        else:
            claim = f"at most {100 * self.target['review_budget']:g}% of the images need review"
        return (
            f"With {100 - 100 * self.target['significance']:g}% confidence, {claim} in the long "
            f"run. That holds only for images drawn like the {self.measured['images']:,} that "
            "it was calibrated on."
        )

    def check(self, settings: Mapping[str, Any]) -> None:
        """Raises `UsageError` unless `settings` are those of the calibration."""
        if changed := differences(self.settings, settings):
            changes = (
                f"{key} was {str(a)[:_SHOWN]} and is now {str(b)[:_SHOWN]}"
                for key, (a, b) in changed.items()
            )
            raise UsageError(
                f"The policy was calibrated with other settings: {'; '.join(changes)}. Give the "
                "same model, styles and options as then, or calibrate again."
            )


def save_policy(policy: Policy, path: PathLike) -> None:
    """Writes a policy as JSON, whole or not at all."""
    stored = {"format_version": FORMAT_VERSION, "promise": policy.promise}
    stored |= dataclasses.asdict(policy)
    write_json(Path(path), stored | {"checksum": container.checksum({}, stored)})


def load_policy(source: Policy | PathLike) -> Policy:
    """Loads and verifies a file of `rads calibrate`."""
    if isinstance(source, Policy):
        return source
    path = Path(source)
    if not path.is_file():
        raise UsageError(f"{path} is not a file. Give the policy that `rads calibrate` wrote.")
    try:
        with path.open("rb") as file:
            stored = dict(json.loads(file.read(_MAX_BYTES)))
        version, expected = int(stored["format_version"]), stored.pop("checksum")
    except ValueError, KeyError, TypeError, RecursionError:
        raise RadsError(f"{path} is damaged, or is not a policy. Copy it again.") from None
    container.check_version(path, version, FORMAT_VERSION)
    if container.checksum({}, stored) != expected:
        raise RadsError(
            f"{path} fails its checksum, so it was edited or damaged, and promises nothing. "
            "Calibrate again, or give a threshold of your own in its place."
        )
    return Policy(**{field.name: stored[field.name] for field in dataclasses.fields(Policy)})
