"""`rads train`: runs the training job that a config names."""

from pathlib import Path

from ml_collections import ConfigDict

from rads_jax.errors import UsageError
from rads_jax.jobs.train_decoder import train_decoder
from rads_jax.runtime.files import PathLike, check_output_folder
from rads_jax.runtime.progress import Progress, silent

_JOBS = {"decoder": train_decoder}


def train(config: ConfigDict, workdir: PathLike, *, progress: Progress = silent) -> Path:
    """Trains or resumes in `workdir`, and returns the path of `model.safetensors` there."""
    if config.get("job") not in _JOBS:
        raise UsageError(
            f"config.job must be one of {', '.join(_JOBS)}, not {config.get('job')!r}."
        )
    check_output_folder(Path(workdir))
    return _JOBS[config.job](config, Path(workdir), progress)
