"""Our study on PACS: every method from cartoon, and ERM and NSS from photo and to sketch.

    rads sweep --config study:cpu --workdir DIR --config.data.pacs.root=FOLDER \\
        --config.paintings=FOLDER --config.frost=FOLDER

It is sized for an accelerator. Under `cpu`, an ERM or NSS cell takes 50 to 80 minutes on two
Zen 5 cores, and docs/results.md has those that have been run.
"""

from ml_collections import ConfigDict
from rads_jax.configs import _sweep

OVERLAYS = _sweep.OVERLAYS


def get_config(overlay: str = "") -> ConfigDict:
    """With the recommended recipe, or an overlay of it."""
    both, others = ["erm", "nss"], ["rsc", "sagnet", "rsc_nss"]
    grids = {
        "cartoon": _sweep.grid("pacs", "single", both + others, overlay, domains=["cartoon"]),
        "photo": _sweep.grid("pacs", "single", both, overlay, domains=["photo"]),
        "sketch": _sweep.grid("pacs", "multi", both, overlay, domains=["sketch"]),
    }
    return _sweep.sweep_config(grids, overlay)
