"""`rads train`: runs the training job that a config names."""

from pathlib import Path

from ml_collections import ConfigDict

from rads_jax.errors import UsageError
from rads_jax.jobs.train_classifier import train_classifier
from rads_jax.jobs.train_decoder import train_decoder
from rads_jax.jobs.workdirs import Trained
from rads_jax.runtime import hosts
from rads_jax.runtime.files import PathLike, check_output_folder
from rads_jax.runtime.progress import Progress, silent

_JOBS = {"classifier": train_classifier, "decoder": train_decoder}


def train(config: ConfigDict, workdir: PathLike, *, progress: Progress = silent) -> Trained:
    """Trains or resumes in `workdir`. Under `jax.distributed`, every process calls it."""
    if config.get("job") == "sweep":
        raise UsageError("This config is a sweep's. Run it with `rads sweep`.")
    if config.get("job") == "vendor":
        raise UsageError("This config is an open-set recipe. Run it with `rads vendor`.")
    if config.get("job") not in _JOBS:
        raise UsageError(
            f"config.job must be one of {', '.join(_JOBS)}, not {config.get('job')!r}."
        )
    with hosts.together():
        if hosts.is_lead():
            check_output_folder(Path(workdir))
    return _JOBS[config.job](config, Path(workdir), progress)
