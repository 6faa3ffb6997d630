"""The paper's Table 2: the plain accuracy of RSC and SagNet on PACS.

    rads sweep --config table2 --workdir DIR --config.data.pacs.root=FOLDER

It is sized for accelerators, and has not been run at full size.
"""

from ml_collections import ConfigDict
from rads_jax.configs import _sweep

OVERLAYS = _sweep.OVERLAYS


def get_config(overlay: str = "") -> ConfigDict:
    """With the recommended recipe, or an overlay of it."""
    return _sweep.table(2, overlay)
