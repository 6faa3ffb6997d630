"""Times TT-NSS beside PyTorch: 224x224, ResNet-50, the restyled views and the plain one.

python -m benchmarks.ttnss [--num-styles N] [--images N ...] [--only NAME ...] [--out FILE]

A name with `compact` is PyTorch on our networks, and one with `huang` is ours on the baseline's.
"""

from pathlib import Path

import numpy as np

from benchmarks.harness import Run, Suite, main, pictures

BASELINE = "torch-tuned-float32"
PIPELINES = (
    "torch-published",
    BASELINE,
    "torch-tuned-bfloat16",
    "torch-compiled-float32",
    "torch-compiled-bfloat16",
    "torch-compact-tuned-float32",
    "torch-compact-tuned-bfloat16",
    "torch-compact-compiled-float32",
    "torch-compact-compiled-bfloat16",
    "rads-auto",
    "rads-float32",
    "rads-huang-auto",
    "rads-huang-float32",
    "rads-classifier-alone",
)


def build(name: str, weights: Path, count: int, num_styles: int) -> dict[str, Run]:
    """The candidate forms of one of `PIPELINES`."""
    styles = pictures(num_styles, seed=1)
    if name.startswith("rads"):
        from benchmarks import rads_pipelines

        if name.endswith("alone"):
            return {"": rads_pipelines.classifier_alone(1 + num_styles)}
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
    main(Suite(baselines, build, images, rounds=7, options={"num_styles": 10}), __doc__)
