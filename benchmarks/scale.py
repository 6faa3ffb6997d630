"""Times `rads predict` on many files, from start to exit, beside the compiled function alone.

python -m benchmarks.scale IMAGES COUNT [COUNT ...] [--tiny]

The command is paused now and then while the function is timed, so that a slow spell of the machine
falls on both. Images are repeated if there are too few. With --tiny the networks are those of the
tests, with one view and 50 images a call, which leaves little but the cost of files and rows.
"""

import argparse
import itertools
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.commands import rads, watch
from benchmarks.harness import seconds
from rads_jax.cli.memory import huge_pages

_TURN_SECONDS, _PAUSE_SECONDS = 25, 2


def main(images: Path, counts: list[int], tiny: bool) -> None:
    """Prints a Markdown table."""
    from rads_jax.data.folders import find_images

    paths = find_images(images.resolve()).paths
    with tempfile.TemporaryDirectory() as scratch:
        options, function = _prepare(Path(scratch), paths[0], tiny)
        print("| Files | Seconds | Of the function's rate | Peak GB |\n|---|---|---|---|")
        for count in (2, *counts):  # The first fills the cache of compiled programs.
            folder = Path(scratch, str(count))
            folder.mkdir()
            spread = itertools.cycle(paths[:: max(len(paths) // count, 1)])
            for i, path in zip(range(count), spread, strict=False):
                (folder / f"{i}{path.suffix}").symlink_to(path)
            command = rads("predict", folder, "--out", f"{folder}-out", *options)
            took, alone, gigabytes = _take_turns(command, function)
            if count in counts:
                share = count * alone / took
                print(f"| {count:,} | {took:.0f} | {share:.0%} | {gigabytes:.2f} |", flush=True)


def _prepare(scratch: Path, image: Path, tiny: bool) -> tuple[list[str], Callable[[], float]]:
    """The command's options, and a function that gives the seconds an image of `smooth` alone."""
    import jax

    import rads_jax
    from rads_jax.data.images import load_image

    options, gate = [], rads_jax.Gate()
    if tiny:
        from tests import tiny as small

        model, stylizer = scratch / "model", scratch / "stylizer"
        rads_jax.save_stylizer(small.stylizer(), stylizer)
        bank = rads_jax.style_bank(small.stylizer(), small.images(256))
        rads_jax.save_model(small.classifier(), model, bank)
        options = [
            f"--model={model}",
            f"--stylizer={stylizer}",
            "--num-styles=1",
            "--batch-size=50",
        ]
        gate = rads_jax.Gate(model, stylizer=stylizer, num_styles=1, batch_size=50)
    batch = load_image(image, gate.preprocessing)[None].repeat(gate.batch_size_for(2), 0)
    smooth, key = rads_jax.parallel(rads_jax.smooth, len(batch)), jax.random.key(0)

    def run(images: object) -> object:
        return smooth(gate.model, gate.stylizer, gate.bank, images, key, gate.num_styles)

    run(batch)
    return options, lambda: seconds(run, batch)


def _take_turns(command: list[str], function: Callable[[], float]) -> tuple[float, float, float]:
    """The command's running time, the function's mean time, and the command's peak memory."""
    process, took, rates = subprocess.Popen(command, stdout=subprocess.DEVNULL), 0.0, []
    peak = 0.0
    while process.returncode is None:
        start = time.perf_counter()
        peak = max(peak, watch(process, _TURN_SECONDS))
        process.send_signal(signal.SIGSTOP)
        took += time.perf_counter() - start
        until, times = time.perf_counter() + _PAUSE_SECONDS, []
        while time.perf_counter() < until:
            times.append(function())
        rates.append(1 / statistics.mean(times))
        process.send_signal(signal.SIGCONT)
    return took, 1 / statistics.mean(rates), peak


if __name__ == "__main__":
    if "hugetlb" not in os.environ.get("GLIBC_TUNABLES", ""):  # As the command has them.
        os.execve(sys.executable, sys.orig_argv, os.environ | huge_pages(os.environ))
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("images", type=Path)
    parser.add_argument("counts", type=int, nargs="+")
    parser.add_argument("--tiny", action="store_true")
    main(**vars(parser.parse_args()))
