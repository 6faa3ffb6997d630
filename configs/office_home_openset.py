"""Open-set adaptation on Office-Home's twelve tasks, with the first 25 classes known.

    rads sweep --config office_home_openset --workdir DIR --config.data.office_home.root=FOLDER

It is sized for an accelerator, and has not been run on this benchmark.
"""

from ml_collections import ConfigDict
from rads_jax.configs import _open_set

from rads_jax.data.benchmarks import BENCHMARKS

OVERLAYS = _open_set.OVERLAYS


def get_config(overlay: str = "") -> ConfigDict:
    """With three seeds, or an overlay's one."""
    known = sorted(BENCHMARKS["office_home"].classes, key=str.casefold)[:25]
    methods = (*_open_set.FROZEN, "paper_trained")
    return _open_set.table("office_home", known, overlay, methods=methods)
