"""The paper's Table 5: Algorithm 1 against confidence on PACS, from three sources.

    rads sweep --config table5 --workdir DIR --config.data.pacs.root=FOLDER \\
        --config.paintings=FOLDER --config.frost=FOLDER

It is sized for accelerators, and has not been run at full size.
"""

from ml_collections import ConfigDict
from rads_jax.configs import _sweep

OVERLAYS = _sweep.OVERLAYS


def get_config(overlay: str = "") -> ConfigDict:
    """With the recommended recipe, or an overlay of it."""
    return _sweep.table(5, overlay)
