"""The settings of a sweep, and the grids and tests that the shipped sweeps share."""

from collections.abc import Sequence
from typing import Any

from ml_collections import ConfigDict

from rads_jax.data.benchmarks import BENCHMARKS
from rads_jax.report.paper import TABLES, VARIANTS

OVERLAYS = ("paper", "cpu", "smoke")

type Grid = dict[str, Any]

_CPU_IMAGES = 600


def sweep_config(grids: dict[str, Grid], overlay: str) -> ConfigDict:
    """A sweep over `grids`, each of which trains its methods on its sources with every seed."""
    config = ConfigDict()
    config.job = "sweep"
    config.seeds = (0,) if overlay in ("cpu", "smoke") else (0, 1, 2)
    # Each is a training config's `data`. Cells of a data set with no root are passed over.
    config.data = {grid["data"]: {"root": "", "lists": ""} for grid in grids.values()}
    config.paintings = ""  # For the Wikiart variant.
    config.frost = ""  # Photographs, for the corruptions.
    config.train = ConfigDict()  # Changes to every training config.
    config.evaluate = ConfigDict()  # Changes to every test.
    config.grids = grids
    return config.lock()


def grid(
    benchmark: str,
    protocol: str,
    methods: Sequence[str],
    overlay: str,
    *,
    domains: Sequence[str] = (),
    tests: Sequence[str] = VARIANTS,
) -> Grid:
    """One benchmark under one protocol.

    Args:
        benchmark: Its name.
        protocol: `single` trains on each of `domains`, and `multi` on all the others.
        methods: The endings of the benchmark's training configs.
        overlay: One of `OVERLAYS`, or "".
        domains: By default, all.
        tests: Among `VARIANTS`, and `styles` for the effect of their number.
    """
    everything, multi = BENCHMARKS[benchmark].domains, protocol == "multi"
    recipe = "paper_multi" if multi and overlay == "paper" else overlay
    return {
        "data": benchmark,
        "methods": {method: f"{benchmark}_{method}:{recipe}".rstrip(":") for method in methods},
        "sources": tuple(
            ",".join(other for other in everything if other != domain) if multi else domain
            for domain in domains or everything
        ),
        "tests": {name: _test(name, benchmark, multi, overlay) for name in tests},
    }


def table(number: int, overlay: str) -> ConfigDict:
    """The sweep for one of the paper's tables."""
    its = TABLES[number]
    return product(its.benchmarks, its.protocols, its.methods, overlay, tests=its.variants)


def product(
    benchmarks: Sequence[str],
    protocols: Sequence[str],
    methods: Sequence[str],
    overlay: str,
    **options: Sequence[str],
) -> ConfigDict:
    """The sweep with a `grid` for each benchmark and protocol."""
    grids = {
        f"{benchmark}_{protocol}": grid(benchmark, protocol, methods, overlay, **options)
        for benchmark in benchmarks
        for protocol in protocols
    }
    return sweep_config(grids, overlay)


def _test(name: str, benchmark: str, multi: bool, overlay: str) -> dict[str, Any]:
    """Options of `evaluate`. Except on a CPU, the samples are those of the paper's Appendix B.2."""
    corrupted, classes = name.startswith("severity"), len(BENCHMARKS[benchmark].classes)
    test = {"variant": "original" if name == "styles" else name, "num_styles": 15 if multi else 10}
    if overlay == "smoke":
        return test | {"num_styles": 8 if name == "styles" else 4, "max_images": 10}
    if name == "styles":
        sample = {"max_images": 200} if overlay == "cpu" else {}
        return test | {"num_styles": 50, "per_class_and_domain": 100 if multi else 50} | sample
    if overlay == "cpu":
        # Two to spare, because a class can run out of images.
        sample = {"per_class": _CPU_IMAGES // classes + 2}
        return test | (sample if corrupted else {"max_images": _CPU_IMAGES})
    sample = {"per_class": 2 if benchmark == "office_home" else 10, "every_corruption": True}
    return test | sample if corrupted else test
