"""Times Algorithm 1 with an early exit beside PyTorch, on real images and a trained model.

python -m benchmarks.early_exit IMAGES --model FILE [--images N] [--only NAME ...] [--out FILE]

PyTorch runs ResNet-50, so the model should be one too.
"""

import functools
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import ttnss
from benchmarks.harness import Run, Suite, main

PIPELINES = (
    ttnss.BASELINE,
    "torch-tuned-bfloat16",
    "torch-compiled-float32",
    "torch-compiled-bfloat16",
    "torch-compact-compiled-float32",
    "torch-compact-compiled-bfloat16",
    "rads-all-votes",
    "rads-early-exit",
)


def _build(name: str, weights: Path, count: int, model: str) -> dict[str, Run]:
    if name.startswith("torch"):
        return ttnss.build(name, weights, count, num_styles=10)
    import rads_jax as rads

    gate = rads.Gate(model, min_agreement=0.6, early_exit=name == "rads-early-exit")

    def run(images: np.ndarray) -> None:
        with tempfile.TemporaryDirectory() as folder:  # A gate reads files, in our time.
            for i, image in enumerate(images):
                Image.fromarray(image).save(Path(folder, f"{i}.bmp"))
            assert all(row.votes for row in gate.predict(folder)), "every image must be judged"

    return {"": run}


def _sample(folder: str, count: int, seed: int) -> np.ndarray:
    from rads_jax.data.folders import find_images
    from rads_jax.data.images import Preprocessing, require_images

    paths = find_images(folder).paths
    chosen = np.random.default_rng(seed).choice(len(paths), count, replace=False)
    return np.stack(list(require_images([paths[i] for i in chosen], Preprocessing())))


if __name__ == "__main__":
    if not (sys.argv[1:] and Path(sys.argv[1]).is_dir()):
        raise SystemExit(__doc__)
    suite = Suite(
        dict.fromkeys(PIPELINES, ttnss.BASELINE),
        _build,
        images=((8,), (64,)),
        rounds=5,
        lead_in=0,
        images_for=functools.partial(_sample, sys.argv.pop(1)),
        options={"model": "timm/resnet50.tv_in1k"},
    )
    main(suite, __doc__)
