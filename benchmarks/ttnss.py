"""Times TT-NSS beside PyTorch: 224x224, ResNet-50, ten styles and the plain view.

    python -m benchmarks.ttnss [--images N] [--rounds N] [--only NAME ...] [--out FILE]

Each pipeline has a process of its own, so that peak memory is its own and no thread pool is
shared. They take turns within every round, so a slow spell of the machine falls on all alike.
"""

import argparse
import contextlib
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

BASELINE = "torch-tuned-float32"
PIPELINES = (
    "torch-published",
    BASELINE,
    "torch-tuned-bfloat16",
    "rads-auto",
    "rads-float32",
    "rads-huang-auto",
    "rads-huang-float32",
)
_NUM_STYLES = 10

_run: Callable[[np.ndarray], np.ndarray]  # Set in each worker.


def pictures(count: int, seed: int) -> np.ndarray:
    """Different crops of scikit-image's photographs, uint8 `[count, 224, 224, 3]`."""
    rng = np.random.default_rng(seed)
    photos = [skimage.data.chelsea(), skimage.data.coffee(), skimage.data.astronaut()]
    corners = rng.integers(0, 40, (count, 2))
    crops = [Image.fromarray(photos[i % 3][y:, x:]) for i, (y, x) in enumerate(corners)]
    return np.stack([np.asarray(crop.resize((224, 224))) for crop in crops])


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


def _build(name: str, weights: Path, images: np.ndarray) -> dict[str, Any]:
    """Builds a pipeline in this worker and warms it up."""
    global _run
    styles, facts = pictures(_NUM_STYLES, seed=1), {}
    if name.startswith("rads"):
        from benchmarks import rads_pipelines

        precision = "auto" if name.endswith("auto") else "float32"
        _run = rads_pipelines.pipeline(styles, precision, huang="huang" in name)
        facts["first_call_seconds"] = round(_time(images[:1]), 1)
    else:
        import torch

        from benchmarks import torch_pipelines

        if name == "torch-published":
            _run = torch_pipelines.as_published(weights, styles)
        else:
            # The baseline gets whichever batching suits this machine best.
            dtype = getattr(torch, name.rpartition("-")[2])
            on_gpu = torch.cuda.is_available()
            sample, seconds = images if on_gpu else images[:1], {}
            for chunk in (40, 160, 320) if on_gpu else (1, 2, 10):
                _run = torch_pipelines.tuned(weights, styles, dtype, chunk)
                seconds[chunk] = min(_time(sample) for _ in range(3))
                del _run
            facts["chunk"] = min(seconds, key=seconds.__getitem__)
            _run = torch_pipelines.tuned(weights, styles, dtype, facts["chunk"])
    _time(images)
    return facts


def _time(images: np.ndarray) -> float:
    """Seconds for each image, from pixels on the host to votes on the host."""
    start = time.perf_counter()
    votes = _run(images)
    seconds = time.perf_counter() - start
    assert (votes.sum(-1) == _NUM_STYLES).all(), "every view must vote"
    return seconds / len(images)


def _peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def benchmark(names: list[str], count: int | None, rounds: int) -> dict[str, Any]:
    """Times `names` in turns, on new images every round."""
    # The workers share one GPU, so none may reserve all of it or take a second one.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    os.environ.setdefault("CUDA_VISIBLE_DEVICES", "0")
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn) as probe:
        hardware = probe.submit(_hardware).result()
        weights = probe.submit(_resnet_file).result()
    count = count or (2 if hardware["device"] == "cpu" else 64)

    with contextlib.ExitStack() as stack:
        workers = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in names}
        results = {
            n: w.submit(_build, n, weights, pictures(count, 0)).result() for n, w in workers.items()
        }
        times: dict[str, list[float]] = {name: [] for name in names}
        for turn in range(rounds):
            for name, worker in workers.items():
                times[name].append(worker.submit(_time, pictures(count, 2 + turn)).result())
        for name, worker in workers.items():
            results[name] |= {
                "seconds_per_image": round(statistics.median(times[name]), 5),
                "range": [round(min(times[name]), 5), round(max(times[name]), 5)],
                "peak_host_gigabytes": round(worker.submit(_peak_gigabytes).result(), 2),
            }
    return {**hardware, "images": count, "rounds": rounds, "pipelines": results}


def main() -> None:
    """Prints a Markdown table, and saves the figures if asked."""
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--images", type=int, help="in a round (default: 2 on a CPU, 64 on a GPU)")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--only", nargs="+", choices=PIPELINES, default=PIPELINES)
    parser.add_argument("--out", type=Path, help="a JSON file for the figures")
    options = parser.parse_args()

    names = [name for name in PIPELINES if name in (BASELINE, *options.only)]
    report = benchmark(names, options.images, options.rounds)
    if options.out:
        options.out.write_text(json.dumps(report, indent=2) + "\n")
    print({key: value for key, value in report.items() if key != "pipelines"})
    print("| Pipeline | Seconds an image | Range | Against tuned float32 | Peak GB |")
    print("|---|---|---|---|---|")
    baseline = report["pipelines"][BASELINE]["seconds_per_image"]
    for name, row in report["pipelines"].items():
        seconds, (low, high) = row["seconds_per_image"], row["range"]
        print(
            f"| {name} | {seconds:.3g} | {low:.3g}-{high:.3g} | {baseline / seconds:.2f}x "
            f"| {row['peak_host_gigabytes']} |"
        )


if __name__ == "__main__":
    main()
