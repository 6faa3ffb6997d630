"""Times pipelines side by side.

Each pipeline has a process of its own, so that peak memory is its own and no thread pool is
shared. They take turns within every round, so a slow spell of the machine falls on all alike.
"""

import argparse
import contextlib
import dataclasses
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
Run = Callable[[np.ndarray], Any]

_run: Run  # Set in each worker.


@dataclasses.dataclass(frozen=True)
class Suite:
    """Pipelines that do the same work.

    Attributes:
        baselines: For each pipeline's name, the one that it is compared with.
        build: Makes a pipeline and facts about it, from its name, ResNet-50's file and a sample.
        images: In a round, on a CPU and on a GPU.
        rounds: Their default number.
        lead_in: Untimed calls at the start of each turn. A virtual machine takes back the memory
            of a process that waits, which a running job never does.
    """

    baselines: dict[str, str]
    build: Callable[[str, Path, np.ndarray], tuple[Run, dict[str, Any]]]
    images: tuple[int, int]
    rounds: int
    lead_in: int = 0


def pictures(count: int, seed: int) -> np.ndarray:
    """Different crops of scikit-image's photographs, uint8 `[count, 224, 224, 3]`."""
    rng = np.random.default_rng(seed)
    photos = [skimage.data.chelsea(), skimage.data.coffee(), skimage.data.astronaut()]
    corners = rng.integers(0, 40, (count, 2))
    crops = [Image.fromarray(photos[i % 3][y:, x:]) for i, (y, x) in enumerate(corners)]
    return np.stack([np.asarray(crop.resize((224, 224))) for crop in crops])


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

    if torch.cuda.is_available() != (jax.default_backend() == "gpu"):
        raise SystemExit("JAX and PyTorch must both see the GPU, or neither. Check both installs.")
    return {
        "device": jax.devices()[0].device_kind,
        "machine": platform.machine(),
        "cores": os.cpu_count(),
        "versions": {name: importlib.metadata.version(name) for name in ("jax", "torch")},
    }


def _resnet_file() -> Path:
    from rads_jax.runtime import hub, shipped

    return hub.classifier_file(shipped.DEFAULT_MODEL)


def _build(suite: Suite, name: str, weights: Path, images: np.ndarray) -> dict[str, Any]:
    """Builds a pipeline in this worker and warms it up."""
    global _run
    _run, facts = suite.build(name, weights, images)
    for _ in range(2):  # The call after compiling is still slow, while its memory is mapped.
        _run(images)
    return facts


def _time(images: np.ndarray, lead_in: int) -> float:
    for _ in range(lead_in):
        _run(images)
    return seconds(_run, images)


def benchmark(suite: Suite, names: list[str], count: int | None, rounds: int) -> dict[str, Any]:
    """Times `names` in turns, on new images every round."""
    # The workers share one GPU, so none may reserve all of it or take a second one.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    os.environ.setdefault("CUDA_VISIBLE_DEVICES", "0")
    os.environ.update(huge_pages(os.environ))  # As the commands do, and for PyTorch alike.
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn) as probe:
        hardware = probe.submit(_hardware).result()
        weights = probe.submit(_resnet_file).result()
    count = count or suite.images[hardware["device"] != "cpu"]

    with contextlib.ExitStack() as stack:
        workers = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in names}
        results = {
            n: w.submit(_build, suite, n, weights, pictures(count, 0)).result()
            for n, w in workers.items()
        }
        times: dict[str, list[float]] = {name: [] for name in names}
        for turn in range(rounds):
            for name, worker in workers.items():
                images = pictures(count, 2 + turn)
                times[name].append(worker.submit(_time, images, suite.lead_in).result())
        for name, worker in workers.items():
            results[name] |= {
                "seconds_per_image": round(statistics.median(times[name]), 5),
                "range": [round(min(times[name]), 5), round(max(times[name]), 5)],
                "peak_host_gigabytes": round(worker.submit(peak_gigabytes).result(), 2),
            }
    return {**hardware, "images": count, "rounds": rounds, "pipelines": results}


def main(suite: Suite, description: str) -> None:
    """Prints a Markdown table, and saves the figures if asked."""
    every = list(suite.baselines)
    parser = argparse.ArgumentParser(description=description.partition("\n")[0])
    parser.add_argument("--images", type=int, help=f"in a round (CPU, GPU default: {suite.images})")
    parser.add_argument("--rounds", type=int, default=suite.rounds)
    parser.add_argument("--only", nargs="+", choices=every, default=every)
    parser.add_argument("--out", type=Path, help="a JSON file for the figures")
    options = parser.parse_args()

    wanted = {*options.only, *(suite.baselines[name] for name in options.only)}
    report = benchmark(suite, [n for n in every if n in wanted], options.images, options.rounds)
    if options.out:
        options.out.write_text(json.dumps(report, indent=2) + "\n")
    rows = report.pop("pipelines")
    print(report)
    print("| Pipeline | Seconds an image | Range | Speed | Against | Peak GB |")
    print("|---|---|---|---|---|---|")
    for name, row in rows.items():
        own, (low, high), baseline = row["seconds_per_image"], row["range"], suite.baselines[name]
        speed = rows[baseline]["seconds_per_image"] / own
        print(
            f"| {name} | {own:.3g} | {low:.3g}-{high:.3g} | {speed:.2f}x | {baseline} "
            f"| {row['peak_host_gigabytes']} |"
        )
