"""NSS on PACS.

    rads train --config pacs_nss --workdir DIR --config.data.root=FOLDER \\
        --config.data.sources=cartoon

It is sized for one accelerator, and has not been run at full size. From cartoon, the `cpu` overlay
took 52 minutes on two busy Zen 5 cores, and gave 0.805 on the other domains pooled.
"""

from ml_collections import ConfigDict
from rads_jax.configs import _classifier

OVERLAYS = _classifier.OVERLAYS


def get_config(overlay: str = "") -> ConfigDict:
    """The recommended recipe, or an overlay of it."""
    return _classifier.classifier_config("pacs", "nss", overlay)
