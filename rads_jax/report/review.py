"""The review page: one HTML file that opens from disk, and the small pictures beside it."""

import collections
import hashlib
import itertools
import json
import os
import urllib.parse
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
from PIL import Image

from rads_jax.runtime.files import RUN_RECORD, atomic
from rads_jax.runtime.shipped import ASSETS

PAGE, PREVIEWS = "review.html", "previews"

_VIEWS_SHOWN, _VOTES_SHOWN = 10, 4
_FILES_IN_A_FOLDER = 1000


class Review(NamedTuple):
    """What a page says besides its rows.

    Attributes:
        title: Which images these are.
        promise: What may be said of the accepted ones at this `score` and `threshold`.
        class_names: Offered as corrections, with every other name in the rows.
        unknown: An open-set model's last class.
        curves: An evaluation's, as in `metrics.json`.
        fixed: The rows lack votes that another threshold would need.
        previews: The folder of the small pictures, from the page's.
    """

    title: str
    score: str
    threshold: float
    promise: str
    class_names: Sequence[str]
    unknown: str | None
    curves: Mapping[str, Any] | None = None
    fixed: bool = False
    previews: str = PREVIEWS


def save_preview(folder: Path, index: int, previews: np.ndarray | None) -> None:
    """Saves a row's plain image and its first views, side by side."""
    if previews is not None:
        path = folder / PREVIEWS / str(index // _FILES_IN_A_FOLDER) / f"{index}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.hstack(list(previews[: 1 + _VIEWS_SHOWN]))).save(path, quality=70)


def write_review(folder: Path, review: Review, rows: Iterable[Mapping[str, Any]]) -> None:
    """Writes the page in `folder`, a row at a time.

    A row has the keys of `Prediction`, and may have its `file`, `true_label` and `group`.
    """
    numbers: dict[str, int] = collections.defaultdict(itertools.count().__next__)
    numbers.update({name: numbers[name] for name in review.class_names})
    here = folder.resolve()

    def packed(row: Mapping[str, Any]) -> list[Any]:
        """In the order that page.js unpacks, with numbers for names to keep a long page small."""
        link = _link(os.path.relpath(row["file"], here)) if row.get("file") else ""
        truth = numbers[row["true_label"]] if "true_label" in row else None
        start = [row["path"], link, row.get("group", ""), truth]
        if row["decision"] == "error":
            return [*start, row["reason"]]
        votes = itertools.islice(row["votes"].items(), _VOTES_SHOWN)
        return [
            *(*start, None, numbers[row["label"]], float(f"{row['score']:.9g}")),
            *(int(row["blank"]), numbers[row["plain_label"]]),
            row["plain_confidence"] and round(row["plain_confidence"], 3),
            [[numbers[name], count] for name, count in votes],
            [numbers[name] for name in row.get("view_labels", ())[:_VIEWS_SHOWN]],
        ]

    # Corrections are kept in the browser under this key, which follows the images alone.
    images = json.dumps(json.loads((folder / RUN_RECORD).read_text())["images"])
    settings = review._asdict() | {"previews": _link(review.previews), "class_names": None}
    settings |= {
        "key": hashlib.sha256(images.encode()).hexdigest(),
        "per_folder": _FILES_IN_A_FOLDER,
    }
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(ASSETS / "review"), autoescape=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    page = environment.get_template("page.html")
    with atomic(folder / PAGE) as draft:
        page.stream(settings=settings, rows=map(packed, rows), names=numbers).dump(
            str(draft), "utf-8", "backslashreplace"
        )


def _link(path: str) -> str:
    return urllib.parse.quote(os.fsencode(Path(path).as_posix()))
