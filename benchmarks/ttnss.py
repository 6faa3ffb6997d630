"""Times TT-NSS beside PyTorch: 224x224, ResNet-50, the restyled views and the plain one.

python -m benchmarks.ttnss [--num-styles N] [--images N ...] [--only NAME ...] [--out FILE]
"""

from pathlib import Path

import numpy as np

from benchmarks.harness import Run, Suite, main, pictures

BASELINE = "torch-tuned-float32"
PIPELINES = (
    "torch-published",
    BASELINE,
    "torch-tuned-bfloat16",
    "torch-compiled-bfloat16",
    "rads-auto",
    "rads-float32",
    "rads-huang-auto",
    "rads-huang-float32",
)


def _build(name: str, weights: Path, count: int, num_styles: int) -> dict[str, Run]:
    styles = pictures(num_styles, seed=1)
    if name.startswith("rads"):
        from benchmarks import rads_pipelines

        precision = "auto" if name.endswith("auto") else "float32"
        runs = {"": rads_pipelines.pipeline(styles, precision, huang="huang" in name)}
    else:
        from benchmarks import torch_pipelines

        runs = torch_pipelines.candidates(name, weights, styles, count)

    def checked(run: Run) -> Run:
        def call(images: np.ndarray) -> None:
            assert (run(images).sum(-1) == num_styles).all(), "every view must vote"

        return call

    return {form: checked(run) for form, run in runs.items()}


if __name__ == "__main__":
    baselines, images = dict.fromkeys(PIPELINES, BASELINE), ((2,), (64, 1))
    main(Suite(baselines, _build, images, rounds=7, options={"num_styles": 10}), __doc__)
