"""Times whole commands, from process start to exit, with nothing compiled and then again.

python -m benchmarks.commands LABELLED MODEL
"""

import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from rads_jax.data.folders import find_images

_IMAGES = 20


def main(labelled: str, model: str) -> None:
    """Prints a Markdown table. `model` has the classes of `labelled`, and styles of its own."""
    paths = find_images(labelled).paths
    with tempfile.TemporaryDirectory() as scratch:
        few, kept = Path(scratch, "few"), Path(scratch, "kept")
        for path in paths[:: len(paths) // _IMAGES][:_IMAGES]:
            (few / path.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(path, few / path.parent.name)
        own = [few, "--model", model, "--out", "out"]
        subprocess.run(rads("predict", paths[0], "--out", kept), check=True, capture_output=True)
        study = Path(__file__).with_name("results") / "study"
        runs = {
            "`--help`": ["--help"],
            "`inspect`": ["inspect", model],
            "`predict`, 1 image": ["predict", paths[0], "--out", "out"],
            "`rethreshold`, 1 image": ["rethreshold", kept, "--threshold", 0.5, "--out", "out"],
            "`demo`": ["demo"],
            f"`styles`, {_IMAGES} images": ["styles", few, "--out", "out"],
            f"`stylize`, {_IMAGES} images": ["stylize", few, "--out", "out"],
            f"`evaluate`, {_IMAGES} images": ["evaluate", *own, "--layout", "classes"],
            f"`calibrate`, {_IMAGES} images": ["calibrate", *own, "--review-budget", 0.5],
            f"`data prepare`, {len(paths):,} images": ["data", "prepare", labelled, "--out", "out"],
            "`report`": ["report", study, "--out", "out"],
        }
        print("| Command | Cold, seconds | Warm | Peak GB, cold and warm |\n|---|---|---|---|")
        for name, arguments in runs.items():
            with tempfile.TemporaryDirectory() as compiled:
                cold, warm = (_time(arguments, compiled) for _ in range(2))
            row = f"| {name} | {cold[0]:.3g} | {warm[0]:.3g} | {cold[1]:.2f}, {warm[1]:.2f} |"
            print(row, flush=True)


def time_commands(runs: Mapping[str, Sequence[str]]) -> None:
    """Runs each one's arguments in turn. They share a compilation cache that starts empty."""
    print("| Command | Seconds | Peak GB |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as compiled:
        for name, arguments in runs.items():
            seconds, gigabytes = _time(arguments, compiled)
            print(f"| {name} | {seconds:.2f} | {gigabytes:.2f} |", flush=True)


def rads(*arguments: object) -> list[str]:
    """A command line."""
    return [sys.executable, "-m", "rads_jax", *map(str, arguments)]


def watch(process: subprocess.Popen[bytes], seconds: float = math.inf) -> float:
    """Waits until `process` succeeds or `seconds` are up, and gives its peak gigabytes so far."""
    until, peak = time.perf_counter() + seconds, 0.0
    while process.poll() is None and time.perf_counter() < until:
        # Its `ru_maxrss` would start from our own.
        if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
            peak = int(found[1]) * 1024 / 1e9
        time.sleep(0.01)
    if process.returncode:
        raise SystemExit(f"{process.args} failed.")
    return peak


def _time(arguments: Sequence[object], compiled: str) -> tuple[float, float]:
    """Seconds and peak gigabytes, in an empty folder. Paths must be absolute."""
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": compiled}
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        gigabytes = watch(
            subprocess.Popen(
                rads(*arguments), cwd=folder, env=environment, stdout=subprocess.DEVNULL
            )
        )
        return time.perf_counter() - start, gigabytes


if __name__ == "__main__":
    main(*(str(Path(path).resolve()) for path in sys.argv[1:]))
