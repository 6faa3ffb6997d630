"""The paper's Figure 5: the effect of the number of styles, from PACS cartoon and to it.

    rads sweep --config figure5 --workdir DIR --config.data.pacs.root=FOLDER

It is sized for accelerators, and has not been run at full size.
"""

from ml_collections import ConfigDict
from rads_jax.configs import _sweep

OVERLAYS = _sweep.OVERLAYS


def get_config(overlay: str = "") -> ConfigDict:
    """With the recommended recipe, or an overlay of it."""
    return _sweep.product(
        ["pacs"],
        ["single", "multi"],
        ["erm", "nss"],
        overlay,
        domains=["cartoon"],
        tests=["styles"],
    )
