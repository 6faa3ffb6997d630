"""Times pipelines side by side.

Each pipeline has a process of its own, so that peak memory is its own and no thread pool is
shared. They compile at the same time, and then take turns within every round, so that a slow spell
of the machine falls on all alike.
"""

import argparse
import contextlib
import dataclasses
import functools
import importlib.metadata
import json
import multiprocessing
import os
import platform
import resource
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import skimage.data
from PIL import Image

from rads_jax.cli.memory import huge_pages

# Takes uint8 images on the host, and returns once its result is back there.
type Run = Callable[[np.ndarray], Any]

_candidates: dict[int, dict[str, Run]] = {}  # In each worker, by the number of images.


def pictures(count: int, seed: int) -> np.ndarray:
    """Different crops of scikit-image's photographs, uint8 `[count, 224, 224, 3]`."""
    rng = np.random.default_rng(seed)
    photos = [skimage.data.chelsea(), skimage.data.coffee(), skimage.data.astronaut()]
    corners = rng.integers(0, 40, (count, 2))
    crops = [Image.fromarray(photos[i % 3][y:, x:]) for i, (y, x) in enumerate(corners)]
    return np.stack([np.asarray(crop.resize((224, 224))) for crop in crops])


@dataclasses.dataclass(frozen=True)
class Suite:
    """Pipelines that do the same work.

    Attributes:
        baselines: For each pipeline's name, the one that it is compared with.
        build: From a pipeline's name, ResNet-50's file and the images in a call, makes its
            candidate forms by name. The fastest on this machine is timed.
        images: The numbers in a call, on a CPU and on a GPU.
        rounds: Their default number.
        lead_in: Untimed calls at the start of each turn. A virtual machine takes back the memory
            of a process that waits, which a running job never does.
        images_for: From their number and a seed, the images of a call.
        options: Further keywords of `build`, with their defaults.
    """

    baselines: dict[str, str]
    build: Callable[..., dict[str, Run]]
    images: tuple[tuple[int, ...], tuple[int, ...]]
    rounds: int
    lead_in: int = 1
    images_for: Callable[[int, int], np.ndarray] = pictures
    options: dict[str, Any] = dataclasses.field(default_factory=dict)


def seconds(run: Run, images: np.ndarray) -> float:
    """How long one call takes for each image."""
    start = time.perf_counter()
    run(images)
    return (time.perf_counter() - start) / len(images)


def peak_gigabytes() -> float:
    """The most host memory that this process has held."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def _hardware() -> dict[str, Any]:
    import jax
    import torch

    from rads_jax.runtime.devices import resolve_precision

    if torch.cuda.is_available() != (jax.default_backend() == "gpu"):
        raise SystemExit("JAX and PyTorch must both see the GPU, or neither. Check both installs.")
    return {
        "device": jax.devices()[0].device_kind,
        "machine": platform.machine(),
        "bfloat16": resolve_precision("auto") == "bfloat16",
        "cores": os.process_cpu_count(),
        "versions": {name: importlib.metadata.version(name) for name in ("jax", "torch")},
    }


def _resnet_file() -> Path:
    from rads_jax.runtime import hub, shipped

    return hub.classifier_file(shipped.DEFAULT_MODEL)


def _build(suite: Suite, name: str, weights: Path, counts: list[int]) -> dict[str, Any]:
    """Builds a pipeline's candidates in this worker, and compiles each for every count."""
    start = time.perf_counter()
    for count in counts:
        _candidates[count] = suite.build(name, weights, count)
        for run in _candidates[count].values():
            run(pictures(count, 0))
    return {"build_seconds": round(time.perf_counter() - start, 1)}


def _choose(count: int) -> str:
    """Keeps the fastest candidate. The calls also warm it up, while its memory is mapped."""
    runs, images = _candidates[count], pictures(count, 0)
    best = min(runs, key=lambda name: min(seconds(runs[name], images) for _ in range(2)))
    _candidates[count] = {best: runs[best]}
    return best


def _time(images: np.ndarray, lead_in: int) -> float:
    (run,) = _candidates[len(images)].values()
    for _ in range(lead_in):
        run(images)
    return seconds(run, images)


def _measure(
    workers: dict[str, ProcessPoolExecutor], count: int, rounds: int, suite: Suite
) -> dict[str, Any]:
    """Times the workers in turns, on new images every round."""
    chosen = {name: worker.submit(_choose, count).result() for name, worker in workers.items()}
    times: dict[str, list[float]] = {name: [] for name in workers}
    for turn in range(rounds):
        images = suite.images_for(count, 2 + turn)
        for name, worker in workers.items():
            times[name].append(worker.submit(_time, images, suite.lead_in).result())
    return {
        name: {
            "chosen": chosen[name],
            "seconds_per_image": float(f"{statistics.median(own):.4g}"),
            "range": [float(f"{x:.4g}") for x in (min(own), max(own))],
        }
        for name, own in times.items()
    }


def benchmark(
    suite: Suite, names: list[str], counts: list[int] | None, rounds: int
) -> dict[str, Any]:
    """Times `names` on each of `counts` images a call."""
    # The workers share one GPU, so none may reserve all of it or take a second one.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    os.environ.setdefault("CUDA_VISIBLE_DEVICES", "0")
    os.environ.update(huge_pages(os.environ))  # As the commands do, and for PyTorch alike.
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn) as probe:
        hardware = probe.submit(_hardware).result()
        weights = probe.submit(_resnet_file).result()
    if not hardware["bfloat16"]:  # Emulated, it is many times slower than float32.
        names = [name for name in names if not name.endswith("bfloat16")]
    counts = counts or list(suite.images[hardware["device"] != "cpu"])

    with contextlib.ExitStack() as stack:
        workers = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in names}
        builds = {n: w.submit(_build, suite, n, weights, counts) for n, w in workers.items()}
        processes = {name: build.result() for name, build in builds.items()}
        times = {count: _measure(workers, count, rounds, suite) for count in counts}
        for name, worker in workers.items():
            peak = worker.submit(peak_gigabytes).result()
            processes[name]["peak_host_gigabytes"] = round(peak, 2)
    return {**hardware, "rounds": rounds, "processes": processes, "by_images": times}


def main(suite: Suite, description: str) -> None:
    """Prints a Markdown table, and saves the figures if asked."""
    every = list(suite.baselines)
    parser = argparse.ArgumentParser(description=description.partition("\n")[0])
    parser.add_argument(
        "--images", type=int, nargs="+", help=f"in a call (CPU, GPU default: {suite.images})"
    )
    parser.add_argument("--rounds", type=int, default=suite.rounds)
    parser.add_argument("--only", nargs="+", choices=every, default=every)
    parser.add_argument("--out", type=Path, help="a JSON file for the figures")
    for name, default in suite.options.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=type(default), default=default)
    options = parser.parse_args()

    own = {name: getattr(options, name) for name in suite.options}
    suite = dataclasses.replace(suite, build=functools.partial(suite.build, **own))
    wanted = {*options.only, *(suite.baselines[name] for name in options.only)}
    names = [name for name in every if name in wanted]
    report = own | benchmark(suite, names, options.images, options.rounds)
    if options.out:
        options.out.write_text(json.dumps(report, indent=2) + "\n")
    processes, by_images = report.pop("processes"), report.pop("by_images")
    print(report)
    print("| Images | Pipeline | Seconds an image | Range | Speed | Against | Peak GB |")
    print("|---|---|---|---|---|---|---|")
    for count, rows in by_images.items():
        for name, row in rows.items():
            took, (low, high), other = row["seconds_per_image"], row["range"], suite.baselines[name]
            print(
                f"| {count} | {name} | {took:.3g} | {low:.3g}-{high:.3g} "
                f"| {rows[other]['seconds_per_image'] / took:.2f}x | {other} "
                f"| {processes[name]['peak_host_gigabytes']} |"
            )
