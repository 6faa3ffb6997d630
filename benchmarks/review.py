"""Times the review page at 100,000 made-up rows, in headless Chromium.

python -m benchmarks.review
"""

import functools
import json
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from rads_jax.report.review import PAGE, Review, write_review
from rads_jax.runtime.files import RUN_RECORD

_ROWS = 100_000
_DRAWN = "() => new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def main() -> None:
    """Prints a Markdown table. Each step in the browser is timed until it is drawn."""
    row = {"label": "a", "plain_label": "a", "plain_confidence": 0.5, "decision": "accept"}
    row |= {"blank": False, "votes": {"a": 7, "b": 3}, "view_labels": ["a"] * 7 + ["b"] * 3}
    scores = np.random.default_rng(0).random(_ROWS).tolist()
    rows = (row | {"path": f"site/camera/{i}.jpg", "score": x} for i, x in enumerate(scores))
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        folder = Path(scratch)
        (folder / RUN_RECORD).write_text(json.dumps({"images": {}}))
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        review = Review("many", "soft", 0.25, "", ["a", "b"], None)
        steps: dict[str, Callable[[], object]] = {
            "writing it": functools.partial(write_review, folder, review, rows),
            "opening it": functools.partial(page.goto, (folder / PAGE).as_uri()),
            "moving the slider": functools.partial(page.fill, "#slider", "0.5"),
            "searching": functools.partial(page.fill, "#search", "77"),
        }
        print("| Step | Seconds |\n|---|---|")
        for name, step in steps.items():
            start = time.perf_counter()
            step()
            page.evaluate(_DRAWN)
            print(f"| {name} | {time.perf_counter() - start:.2f} |")
        print(f"The page has {(folder / PAGE).stat().st_size / 1e6:.1f} MB.")


if __name__ == "__main__":
    main()
