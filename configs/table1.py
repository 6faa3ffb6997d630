"""The paper's Table 1: ERM against NSS by Algorithm 1, from one source.

    rads sweep --config table1 --workdir DIR --config.data.pacs.root=FOLDER \\
        --config.paintings=FOLDER --config.frost=FOLDER

It is sized for accelerators, and has not been run at full size.
"""

from ml_collections import ConfigDict
from rads_jax.configs import _sweep

OVERLAYS = _sweep.OVERLAYS


def get_config(overlay: str = "") -> ConfigDict:
    """With the recommended recipe, or an overlay of it."""
    return _sweep.table(1, overlay)
