"""Times `Gate.predict` on files of several sizes, with more and fewer views and classes.

python -m benchmarks.sizes [--images N] [--only NAME ...] [--out FILE]
"""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.harness import Run, Suite, main, pictures

BASELINE = "compiled-function"
_USUAL = {"size": (500, 375), "views": 10, "classes": 1000}
_CHANGES = {
    "files": {},
    "thumbnails": {"size": (64, 48)},
    "12-megapixels": {"size": (4000, 3000)},
    "1-view": {"views": 1},
    "100-views": {"views": 100},
    "7-classes": {"classes": 7},
}


def _build(name: str, weights: Path, count: int) -> dict[str, Run]:
    import rads_jax as rads
    from benchmarks import rads_pipelines
    from rads_jax.methods.fine_tuning import with_new_head

    if name == BASELINE:
        return {"": rads_pipelines.pipeline(pictures(_USUAL["views"], 1), "auto")}
    size, views, classes = (_USUAL | _CHANGES[name]).values()
    model = rads.load_model(precision="auto")
    if classes != len(model.class_names):
        model = with_new_head(model, tuple(map(str, range(classes))))
    gate = rads.Gate(model, rads.load_bank(), num_styles=views)
    folder, rng = tempfile.TemporaryDirectory(), np.random.default_rng(0)
    for i, picture in enumerate(pictures(count, 1)):
        smooth = np.asarray(Image.fromarray(picture).resize(size)).clip(0, 243)
        grain = rng.integers(0, 12, smooth.shape, np.uint8)  # A camera's, which is slow to decode.
        Image.fromarray(smooth + grain).save(Path(folder.name, f"{i}.jpg"), quality=92)

    def run(_: np.ndarray) -> None:
        assert all(len(row.styles) == views for row in gate.predict(folder.name))

    return {"": run}


if __name__ == "__main__":
    baselines = dict.fromkeys((BASELINE, *_CHANGES), BASELINE)
    main(Suite(baselines, _build, images=((3,), (64,)), rounds=5, lead_in=0), __doc__)
