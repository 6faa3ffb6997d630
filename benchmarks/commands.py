"""Times whole commands, from process start to exit.

python -m benchmarks.commands IMAGES
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence

from rads_jax.data.folders import find_images


def main(images: str) -> None:
    """Prints a Markdown table. The weights must already be downloaded."""
    paths = find_images(images).paths
    runs = {
        "`--help`": ["--help"],
        "`predict`, 1 image, compiling": ["predict", paths[0]],
        "`predict`, 1 image": ["predict", paths[0]],
        f"`predict`, {len(paths)} images": ["predict", images],
        f"`styles`, {len(paths)} images, compiling": ["styles", images],
        f"`stylize`, {len(paths)} images, compiling": ["stylize", images],
    }
    with tempfile.TemporaryDirectory() as scratch:
        numbered = enumerate(runs.items())
        time_commands({name: [*x, "--out", f"{scratch}/{i}"] for i, (name, x) in numbered})


def time_commands(runs: Mapping[str, Sequence[str]]) -> None:
    """Runs each one's arguments in turn. They share a compilation cache that starts empty."""
    print("| Command | Seconds | Peak GB |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as compiled:
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": compiled}
        for name, arguments in runs.items():
            command = [sys.executable, "-m", "rads_jax", *arguments]
            start = time.perf_counter()
            process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                raise SystemExit(f"{name} failed.")
            seconds, gigabytes = time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9
            print(f"| {name} | {seconds:.2f} | {gigabytes:.2f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
