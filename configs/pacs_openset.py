"""Open-set adaptation on PACS's twelve tasks, with four known and three unknown classes.

    rads sweep --config pacs_openset --workdir DIR --config.data.pacs.root=FOLDER

docs/open-set-results.md has its figures.
"""

from ml_collections import ConfigDict
from rads_jax.configs import _open_set

OVERLAYS = _open_set.OVERLAYS

_CPU_IMAGES = 60  # Of each class in each domain.


def get_config(overlay: str = "") -> ConfigDict:
    """With three seeds, or an overlay's one."""
    config = _open_set.table("pacs", ("dog", "elephant", "giraffe", "guitar"), overlay)
    if overlay == "cpu":
        config.train = ConfigDict({"data": {"max_per_class": _CPU_IMAGES}})
        config.evaluate = ConfigDict({"per_class": _CPU_IMAGES})
    return config
