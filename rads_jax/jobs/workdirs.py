"""What every training job shares: its plan, its workdir, and what it returns."""

import contextlib
import dataclasses
import datetime
import importlib.metadata
import platform
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from rads_jax import __version__
from rads_jax.runtime import hosts, loop
from rads_jax.runtime.configs import check_rules
from rads_jax.runtime.files import claim, write_json
from rads_jax.runtime.journals import append_journal, read_journal
from rads_jax.runtime.step import Plan

MODEL_FILE = "model.safetensors"

_PACKAGES = "jax jaxlib flax optax orbax-checkpoint grain numpy pillow"


@dataclasses.dataclass(frozen=True)
class Trained:
    """The file that the lead process wrote, and a classifier's `results.json`."""

    model: Path
    results: dict[str, Any] = dataclasses.field(default_factory=dict)


def read_plan(config: ConfigDict) -> Plan:
    """The loop's settings, from the config's keys of the same names."""
    names = [field.name for field in dataclasses.fields(Plan)]
    plan = Plan(**{name: config[name] for name in names if name in config})
    values = dataclasses.asdict(plan)
    counts = ("steps", "batch_size", "log_every", "checkpoint_every", "accumulate")
    rules = {key: (values[key] >= 1, "at least 1") for key in counts} | {
        "seed": (0 <= plan.seed < 2**32, "from 0 to 2**32 - 1"),
        "average_from": (0 <= plan.average_from <= 1, "from 0 to 1"),
    }
    check_rules(values, rules)
    loop.check_batch_size(plan)
    return plan


@contextlib.contextmanager
def open_workdir(workdir: Path, config: ConfigDict, settings: Mapping[str, Any]) -> Iterator[None]:
    """Holds `workdir` for the run that `settings` identify, and records how it was started."""
    hosts.check_same([settings, config.log_every])

    def has_work() -> bool:
        return any(workdir.glob("checkpoints/*")) or (workdir / MODEL_FILE).exists()

    with contextlib.ExitStack() as stack:
        with hosts.together():
            if hosts.is_lead():
                stack.enter_context(claim(workdir, {"job": "train", **settings}, has_work))
                write_json(workdir / "config.json", config.to_dict())
                path = workdir / "environment.jsonl"
                with append_journal(path, keep=len(list(read_journal(path)))) as append:
                    append(environment())
        yield


def environment() -> dict[str, Any]:
    """When, on what, and with which versions this process runs."""
    return {
        "started": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "device": jax.devices()[0].device_kind,
        "devices": jax.device_count(),
        "processes": jax.process_count(),
        "versions": {"python": platform.python_version(), "rads-jax": __version__}
        | {name: importlib.metadata.version(name) for name in _PACKAGES.split()},
    }
