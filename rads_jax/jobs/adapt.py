"""`rads adapt` and `rads rank`: a client's work, with a vendor's model and unlabelled images."""

import dataclasses
import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from rads_jax import openset
from rads_jax.data.images import digest
from rads_jax.errors import UsageError
from rads_jax.jobs.features import FeatureStore, Pictures, distinct_files
from rads_jax.jobs.inheriting import Trainer
from rads_jax.jobs.recipes import load_recipe
from rads_jax.models.classifier import Classifier
from rads_jax.openset import handover
from rads_jax.openset.prototypes import variety
from rads_jax.runtime import container
from rads_jax.runtime.devices import PrecisionChoice
from rads_jax.runtime.files import PathLike, check_new_file, working_towards
from rads_jax.runtime.hub import sha256
from rads_jax.runtime.model_files import load_model, pack_model, save_model
from rads_jax.runtime.progress import Progress, silent

type Report = dict[str, Any]

# With fewer, a target's mean and neighbours are mostly noise.
MIN_IMAGES = 30
# With less, the images are one picture over and over. One class of Office-31 has about 0.4 or more.
_MIN_VARIETY = 0.15


def adapt(
    model: Classifier | PathLike,
    images: Pictures,
    config: PathLike | ConfigDict = "default",
    *,
    out: PathLike | None = None,
    progress: Progress = silent,
) -> tuple[Classifier, Report]:
    """Adapts a vendor's model to unlabelled images, and reports what changed.

    If the images are too few or too alike, or the adapted model collapses, the vendor's is kept,
    and the report's `kept` says why.

    Args:
        model: From `vendor`, or its file.
        images: A folder, a list of files, or an array `[images, height, width, 3]`.
        config: The recipe `default`, `best` or `paper`, a config's name, or a loaded one.
        out: A new file to save the result as.
        progress: Told of the work.
    """
    config = load_recipe(config)
    if out is not None:
        check_new_file(Path(out))
    parent = _vendors_model(model, config.precision)
    check_client(config, parent)
    files = distinct_files(images, progress)
    whole = config.to_dict()
    recipe: dict[str, Any] = {
        key: whole[key] for key in ("seed", "client", "augment", "frozen_norm")
    } | {
        "parent": _parent_record(model, parent),
        "precision": parent.network.precision,
        "images": hashlib.sha256("".join(map(digest, files)).encode()).hexdigest()[:16],
    }
    with working_towards(out, {"job": "adapt", "config": recipe}) as workdir:
        store = FeatureStore(None if out is None else workdir / "features", progress)
        adapted, report = train_client(
            Trainer(config, "client", files, store, workdir, progress), parent
        )
        training = recipe | {"report": report}
        if not report["kept"]:
            origin = f"adapted from {recipe['parent']['weights'][:16]} ({parent.origin})"
            adapted = dataclasses.replace(adapted, origin=origin)
        elif not isinstance(model, Classifier):
            training = container.read(Path(model)).header.get("training", {})
        if out is not None:
            save_model(adapted, out, training=training)
    return adapted, report


def rank(
    models: Sequence[Classifier | PathLike],
    images: Pictures,
    *,
    precision: PrecisionChoice = "auto",
    progress: Progress = silent,
) -> list[Report]:
    """Each vendor's model with its inheritability on `images`, the highest first.

    `images` are as for `adapt`: a folder, files, or `[images, height, width, 3]`.

    A row has the model's `index` in `models`, its `inheritability`, its known `classes`, and the
    share of the images that it calls `unknown`. Models with one backbone share one pass.
    """
    if isinstance(models, str | os.PathLike | Classifier):
        raise UsageError("models must be a list of models or of their files.")
    loaded = [_vendors_model(model, precision) for model in models]
    files, store = distinct_files(images, progress), FeatureStore(progress=progress)
    rows = []
    for index, model in enumerate(loaded):
        features = store(model, files)[0]
        unknown = np.asarray(handover.answers(model, features)) == model.head.known
        rows.append({
            "index": index,
            "inheritability": _inheritability(model, features),
            "classes": list(model.class_names[:-1]),
            "unknown": round(float(unknown.mean()), 4),
        })  # fmt: skip
    return sorted(rows, key=lambda row: -row["inheritability"])


def check_client(config: ConfigDict, model: Classifier) -> None:
    """Raises `UsageError` if the config's method has nothing to train in `model`."""
    if config.client.method == "paper" and not model.head.widths:
        raise UsageError(
            "The paper's client trains layers that this model lacks. Use the recipe `default` or "
            "`best`, or a model from `rads vendor --config paper`."
        )


def train_client(trainer: Trainer, parent: Classifier) -> tuple[Classifier, Report]:
    """The adapted model, or `parent` if it is kept, and what changed."""
    features, model = trainer.features(parent), parent
    own = trainer.config.client
    if not (kept := _too_little(parent, features[0])):
        start = handover.for_adapting(parent, keep_point=own.method != "paper")
        adapted = trainer.fit(start, _objective(trainer, parent, features), own.steps)
        kept = _collapse(parent, adapted)
        model = parent if kept else adapted
    before = np.asarray(handover.answers(parent, features[0]))
    after = np.asarray(handover.answers(model, trainer.store(model, trainer.files)[0]))
    counts = (np.bincount(x, minlength=len(model.class_names)).tolist() for x in (before, after))
    return model, {
        "images": len(trainer.files),
        "inheritability": _inheritability(parent, features[0]),
        "changed": int((before != after).sum()),
        **{
            when: dict(zip(model.class_names, its, strict=True))
            for when, its in zip(("before", "after"), counts, strict=True)
        },
        "kept": kept or None,
    }


def _objective(trainer: Trainer, parent: Classifier, features: np.ndarray) -> openset.Objective:
    own, known = trainer.config.client, parent.head.known
    if own.method == "paper":
        logits = handover.target_logits(parent, features.mean(0))
        return openset.InheritAndTune.of(logits, known, own.trusted_share, own.entropy_weight)
    source = handover.source_prototypes(parent)
    rule = openset.Labelling(own.neighbours, own.threshold, own.floor, own.rounds)
    labels = openset.label_target(trainer.key("labels"), source, features.mean(0), rule)
    return openset.FollowLabels(labels, known, source.features)


def _too_little(parent: Classifier, features: np.ndarray) -> str:
    if len(features) < MIN_IMAGES:
        return f"adapting needs {MIN_IMAGES} different images, and there are {len(features)}"
    alike = variety(handover.source_prototypes(parent), features) < _MIN_VARIETY
    return "the images are too alike to learn from" if alike else ""


def _collapse(parent: Classifier, adapted: Classifier) -> str:
    """Judged on the vendor's class means, since a target may rightly be all of one class."""
    means = handover.source_prototypes(parent).features
    before, after = (
        int(np.sum(np.asarray(handover.answers(x, means)) == np.arange(len(means))))
        for x in (parent, adapted)
    )
    lost = f"the adapted model collapsed, and recognised only {after} of the {len(means)} classes"
    return lost if after <= before / 2 else ""


def _vendors_model(model: Classifier | PathLike, precision: PrecisionChoice) -> Classifier:
    if isinstance(model, str | os.PathLike):
        if not Path(model).is_file():
            raise UsageError(f"{model} is not a file. Give one from `rads vendor`.")
        loaded = load_model(model, precision=precision)
        handover.check_vendors(loaded, str(model))
        return loaded
    handover.check_vendors(model)
    return model


def _parent_record(source: Classifier | PathLike, parent: Classifier) -> dict[str, str | None]:
    """A copy of the file has the same hash, and a model saved again the same weights."""
    file = None if isinstance(source, Classifier) else sha256(Path(source))
    return {"weights": pack_model(parent).checksum(), "file_sha256": file}


def _inheritability(model: Classifier, features: np.ndarray) -> float:
    return round(float(handover.model_inheritability(model, features)), 4)
