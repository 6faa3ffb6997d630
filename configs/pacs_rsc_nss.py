"""NSS around RSC on PACS.

    rads train --config pacs_rsc_nss --workdir DIR --config.data.root=FOLDER \\
        --config.data.sources=cartoon

It is sized for one accelerator, and has not been run at full size.
"""

from ml_collections import ConfigDict
from rads_jax.configs import _classifier

OVERLAYS = _classifier.OVERLAYS


def get_config(overlay: str = "") -> ConfigDict:
    """The recommended recipe, or an overlay of it."""
    config = _classifier.classifier_config("pacs", "nss", overlay)
    config.method = "rsc"
    return config
