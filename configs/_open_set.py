"""What the open-set sweeps share: the benchmarks' known classes, and a grid for each recipe."""

from collections.abc import Mapping, Sequence
from typing import Any

from ml_collections import ConfigDict

from rads_jax.data.benchmarks import BENCHMARKS

OVERLAYS = ("cpu", "smoke")

_OFFICE = """back_pack bike calculator headphones keyboard laptop_computer monitor mouse mug
projector pen phone printer punchers ring_binder ruler scissors speaker stapler tape_dispenser
trash_can"""
OFFICE_KNOWN, OFFICE_UNKNOWN = _OFFICE.split()[:10], _OFFICE.split()[10:]

# Each method's recipe, and its changes to that.
METHODS: dict[str, tuple[str, dict[str, Any]]] = {
    "paper": ("paper", {}),
    "default": ("default", {}),
    "best": ("best", {}),
    "best_dinov2": ("best", {"model": "facebook/dinov2-small"}),
    "paper_trained": ("paper_trained", {}),
    "paper_vgg16": ("paper", {"model": "timm/vgg16.tv_in1k"}),
}
FROZEN = ("paper", "default", "best", "best_dinov2")

type Grid = dict[str, Any]


def grid(
    data: str, method: str, sources: Sequence[str], tests: Mapping[str, Any], **changes: Any
) -> Grid:
    """One method from each of `sources`. Its name may go on after a plus, as in `paper+K8`."""
    recipe, own = METHODS[method.partition("+")[0]]
    methods = {method: f"openset:{recipe}"}
    return {
        "data": data, "methods": methods, "sources": tuple(sources), "tests": tests,
        "train": own | changes,
    }  # fmt: skip


def sweep_config(
    grids: Sequence[Grid], benchmark: str, known: Sequence[str], overlay: str
) -> ConfigDict:
    """The sweep of `grids`, on one data set. An overlay has one seed, and `smoke` tiny images."""
    config = ConfigDict()
    config.job = "sweep"
    config.seeds = (0,) if overlay else (0, 1, 2)
    config.data = {
        grids[0]["data"]: {"root": "", "benchmark": benchmark, "classes": ",".join(known)}
    }
    config.train = _SMOKE if overlay == "smoke" else {}  # Changes to every recipe.
    config.evaluate = {"per_class": 4} if overlay == "smoke" else {}  # Changes to every test.
    config.grids = {f"grid{index}": its for index, its in enumerate(grids)}
    return config.lock()


def table(
    benchmark: str,
    known: Sequence[str],
    overlay: str,
    *,
    data: str = "",
    unknown: Sequence[str] = ("rest",),
    methods: Sequence[str] = FROZEN,
    sources: Sequence[str] = (),
    **options: Any,
) -> ConfigDict:
    """Every method on every task: as published, with no unknown class, and with nothing else."""
    published = {"unknown": ",".join(unknown), **options}
    tests = {
        "standard": published,
        "no unknown": published | {"unknown": ""},
        "only unknown": published | {"known": False},
    }
    domains = sources or list(BENCHMARKS[benchmark].domains)
    grids = [grid(data or benchmark, method, domains, tests) for method in methods]
    return sweep_config(grids, benchmark, known, overlay)


_SMOKE = {
    "precision": "float32",
    "data": {"size": 32, "max_per_class": 6},
    "vendor": {"views": 1, "num_negatives": 200},
    "client": {"views": 1, "steps": 5},
}
