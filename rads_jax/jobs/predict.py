"""`rads predict`: a decision for every image in a folder."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rads_jax.data.folders import find_images
from rads_jax.jobs.gate import Gate
from rads_jax.jobs.table_runs import Summary, fill_table, restyling_record
from rads_jax.models.classifier import Classifier
from rads_jax.runtime import shipped
from rads_jax.runtime.files import PathLike, check_output_folder
from rads_jax.runtime.model_files import pack_model
from rads_jax.runtime.progress import Progress, silent

COLUMNS = (
    "path",
    "decision",
    "label",
    "agreement",
    "plain_label",
    "plain_confidence",
    "reason",
    "votes",
    "styles",
)


def predict(
    images: PathLike,
    out: PathLike,
    *,
    model: PathLike = shipped.DEFAULT_MODEL,
    progress: Progress = silent,
    **options: Any,
) -> Summary:
    """Writes `out/decisions.csv`. `options` are `Gate`'s."""
    listing = find_images(images)
    check_output_folder(Path(out))
    gate = Gate(model, progress=progress, **options)
    assert isinstance(gate.model, Classifier)
    named = dataclasses.replace(gate.model, class_names=gate.class_names)
    settings = {
        "job": "predict",
        "model": {"origin": named.origin, "checksum": pack_model(named).checksum()},
        **restyling_record(
            gate.stylizer, gate.bank, gate.num_styles, gate.style_strength, gate.seed
        ),
        "min_agreement": gate.min_agreement,
    }

    def rows_for(paths: Sequence[Path]) -> Iterator[dict[str, Any]]:
        return map(dataclasses.asdict, gate.predict(paths))

    return fill_table(Path(out) / "decisions.csv", COLUMNS, listing, settings, rows_for, progress)
