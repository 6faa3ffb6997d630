"""Kundu et al.'s analyses, from amazon: K, d, k, openness, w, A-distance and an embedding.

    rads sweep --config office31_analyses --workdir DIR --config.data.office31.root=FOLDER

docs/open-set-results.md has its figures.
"""

from ml_collections import ConfigDict
from rads_jax.configs import _open_set

OVERLAYS = _open_set.OVERLAYS


def get_config(overlay: str = "") -> ConfigDict:
    """With three seeds, or an overlay's one."""
    known, unknown = _open_set.OFFICE_KNOWN, _open_set.OFFICE_UNKNOWN
    base = {"unknown": ",".join(unknown)}
    shared = {"analyses": base | {"analyse": True}} | {
        f"{count} unknown": {
            "unknown": ",".join(unknown[:count]),
            "axis": "openness",
            "at": round(count / (count + len(known)), 2),
        }
        for count in (1, 3, 5, 8, 11)
    }
    trusted = {
        f"k{k}": base | {"client": {"trusted_share": k / 100}, "axis": "k", "at": k}
        for k in (0, 5, 15, 30, 50)
    }
    tests = {"default+analyses": shared, "paper+analyses": shared | trusted}
    grids = [_open_set.grid("office31", name, ["amazon"], its) for name, its in tests.items()]
    for axis, key, values, scale in (
        ("K", "negatives_per_class", (1, 2, 4, 8), len(known)),
        ("d", "splice_share", (0.05, 0.15, 0.25, 0.4), 100),
    ):
        for value in values:
            at = round(scale * value)
            own = {"standard": base | {"axis": axis, "at": at}}
            name = f"paper+{axis}{at}"
            grids.append(_open_set.grid("office31", name, ["amazon"], own, vendor={key: value}))
    return _open_set.sweep_config(grids, "office31", known, overlay)
