"""NSS on Office-31.

    rads train --config office31_nss --workdir DIR --config.data.root=FOLDER \\
        --config.data.sources=amazon

It is sized for one accelerator, and has not been run at full size.
"""

from ml_collections import ConfigDict
from rads_jax.configs import _classifier

OVERLAYS = _classifier.OVERLAYS


def get_config(overlay: str = "") -> ConfigDict:
    """The recommended recipe, or an overlay of it."""
    return _classifier.classifier_config("office31", "nss", overlay)
