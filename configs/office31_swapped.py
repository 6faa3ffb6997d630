"""Office-31 with its known and unknown classes swapped, which no recipe was tuned on.

    rads sweep --config office31_swapped --workdir DIR --config.data.swapped.root=FOLDER

docs/open-set-results.md has its figures.
"""

from ml_collections import ConfigDict
from rads_jax.configs import _open_set

OVERLAYS = _open_set.OVERLAYS


def get_config(overlay: str = "") -> ConfigDict:
    """With three seeds, or an overlay's one."""
    unknown, known = _open_set.OFFICE_KNOWN, _open_set.OFFICE_UNKNOWN
    return _open_set.table("office31", known, overlay, data="swapped", unknown=unknown)
