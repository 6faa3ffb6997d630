"""Times training steps beside PyTorch: 224x224, all of ResNet-50, batch norm trained, plain SGD.

python -m benchmarks.training [--images N] [--rounds N] [--only NAME ...] [--out FILE]
"""

import math
from pathlib import Path

import numpy as np

from benchmarks.harness import Run, Suite, main, pictures

BASELINES = dict.fromkeys(
    ("erm-torch-float32", "erm-torch-bfloat16", "erm-rads-auto", "erm-rads-float32"),
    "erm-torch-float32",
) | dict.fromkeys(
    (
        *("nss-torch-published", "nss-torch-float32", "nss-torch-bfloat16"),
        *("nss-rads-auto", "nss-rads-float32"),
    ),
    "nss-torch-float32",
)


def _build(name: str, weights: Path, count: int) -> dict[str, Run]:
    method, library, variant = name.split("-")
    styles, labels = pictures(16, seed=1), np.arange(count, dtype=np.int32) % 7
    if library == "rads":
        from benchmarks.rads_steps import training_step

        step = training_step(method, variant, styles, labels)
    else:
        from benchmarks.torch_steps import training_step

        step = training_step(method, variant, styles, labels, weights)

    def checked(images: np.ndarray) -> None:
        assert math.isfinite(step(images)), "the loss must stay finite"

    return {"": checked}


if __name__ == "__main__":
    main(Suite(BASELINES, _build, images=((4,), (32,)), rounds=5), __doc__)
