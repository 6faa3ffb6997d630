"""Open-set adaptation on VisDA, from synthetic to real, with the six vehicles known.

    rads sweep --config visda_openset --workdir DIR --config.data.visda.root=FOLDER

It is sized for an accelerator, and has not been run on this benchmark.
"""

from ml_collections import ConfigDict
from rads_jax.configs import _open_set

OVERLAYS = _open_set.OVERLAYS


def get_config(overlay: str = "") -> ConfigDict:
    """With three seeds, or an overlay's one."""
    known = ("bicycle", "bus", "car", "motorcycle", "train", "truck")
    methods = ("paper_vgg16", "default", "best", "best_dinov2")
    return _open_set.table("visda", known, overlay, methods=methods, sources=["train"])
