"""Folders of painted patterns, for a vendor and a client that has one class more."""

import numpy as np
from PIL import Image

from tests import tiny

BACKBONE, SIZE = "timm/resnet18.tv_in1k", 32
KNOWN = ("=across", "down", "grid")


def paint(root, names, count, seed):
    rng = np.random.default_rng(seed)
    for name in names:
        (root / name).mkdir(parents=True)
        for i, pixels in enumerate(tiny.images(count, rng.integers(2**31), SIZE)):
            picture = tiny.stripes(KNOWN.index(name), rng, SIZE) if name in KNOWN else pixels
            Image.fromarray(picture).save(root / name / f"secret{i}.png")
    return root


def paint_world(root):
    paint(root / "factory", KNOWN, 20, seed=0)
    paint(root / "site", (*KNOWN, "clouds"), 12, seed=1)
    return root
