"""Open-set adaptation on Office-31's six tasks, by every recipe with a frozen backbone.

    rads sweep --config office31_openset --workdir DIR --config.data.office31.root=FOLDER

docs/open-set-results.md has its figures.
"""

from ml_collections import ConfigDict
from rads_jax.configs import _open_set

OVERLAYS = _open_set.OVERLAYS


def get_config(overlay: str = "") -> ConfigDict:
    """With three seeds, or an overlay's one."""
    known, unknown = _open_set.OFFICE_KNOWN, _open_set.OFFICE_UNKNOWN
    return _open_set.table("office31", known, overlay, unknown=unknown)
