"""Times TT-NSS beside PyTorch: 224x224, ResNet-50, ten styles and the plain view.

python -m benchmarks.ttnss [--images N] [--rounds N] [--only NAME ...] [--out FILE]
"""

from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import Run, Suite, main, pictures, seconds

BASELINE = "torch-tuned-float32"
PIPELINES = (
    "torch-published",
    BASELINE,
    "torch-tuned-bfloat16",
    "rads-auto",
    "rads-float32",
    "rads-huang-auto",
    "rads-huang-float32",
)
_NUM_STYLES = 10


def _build(name: str, weights: Path, images: np.ndarray) -> tuple[Run, dict[str, Any]]:
    styles, facts = pictures(_NUM_STYLES, seed=1), {}
    if name.startswith("rads"):
        from benchmarks import rads_pipelines

        precision = "auto" if name.endswith("auto") else "float32"
        run = rads_pipelines.pipeline(styles, precision, huang="huang" in name)
        facts["first_call_seconds"] = round(seconds(run, images[:1]), 1)
    else:
        import torch

        from benchmarks import torch_pipelines

        if name == "torch-published":
            run = torch_pipelines.as_published(weights, styles)
        else:
            # The baseline gets whichever batching suits this machine best.
            dtype = getattr(torch, name.rpartition("-")[2])
            on_gpu = torch.cuda.is_available()
            sample, times = images if on_gpu else images[:1], {}
            for chunk in (40, 160, 320) if on_gpu else (1, 2, 10):
                run = torch_pipelines.tuned(weights, styles, dtype, chunk)
                times[chunk] = min(seconds(run, sample) for _ in range(3))
                del run
            facts["chunk"] = min(times, key=times.__getitem__)
            run = torch_pipelines.tuned(weights, styles, dtype, facts["chunk"])

    def checked(images: np.ndarray) -> None:
        assert (run(images).sum(-1) == _NUM_STYLES).all(), "every view must vote"

    return checked, facts


if __name__ == "__main__":
    main(Suite(dict.fromkeys(PIPELINES, BASELINE), _build, images=(2, 64), rounds=7), __doc__)
