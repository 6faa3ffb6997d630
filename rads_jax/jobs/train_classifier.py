"""`rads train --config pacs_nss` and its like: fine-tunes a classifier on labelled images."""

import collections
import contextlib
import dataclasses
import functools
import json
import logging
import math
import numbers
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from rads_jax.data.augment import Augmentation
from rads_jax.data.examples import by_domain, fingerprint, name_key
from rads_jax.data.images import check_readable
from rads_jax.data.pipelines import Rows, training_batches
from rads_jax.data.protocols import PROTOCOLS, Division, divide
from rads_jax.errors import RadsError
from rads_jax.jobs.accuracy import count_right, pooled, score_domains
from rads_jax.jobs.styles import sample_bank
from rads_jax.jobs.workdirs import MODEL_FILE, Trained, open_workdir, read_plan
from rads_jax.methods.base import Batch
from rads_jax.methods.fine_tuning import FineTuning, with_new_head
from rads_jax.models.classifier import Classifier
from rads_jax.models.inputs import as_floats
from rads_jax.runtime import container, hosts, loop, shipped
from rads_jax.runtime.configs import check_rules
from rads_jax.runtime.files import RUN_FORMAT_VERSION, write_json
from rads_jax.runtime.method_files import METHODS, load_method
from rads_jax.runtime.model_files import load_model, save_model
from rads_jax.runtime.optimizers import Optimizer
from rads_jax.runtime.progress import Progress, silent
from rads_jax.runtime.step import Loss, Task, Weights
from rads_jax.runtime.style_files import load_stylizer, pack_stylizer
from rads_jax.style.stylizer import Stylizer

_log = logging.getLogger(__name__)


def train_classifier(config: ConfigDict, workdir: Path, progress: Progress = silent) -> Trained:
    """Trains or resumes in `workdir`, saves the model with its styles, and scores the targets."""
    with hosts.together():
        wanted = "a folder of labelled images, or a prepared data set"
        check_rules(config, {"data.root": (config.data.root, wanted)})
        check_config(config)
        plan, optimizer = read_plan(config), Optimizer(**config.optimizer)
        augmentation = Augmentation(**config.augment)
        method, method_name = load_method(config)
        data = divide(config)
        _announce(data)
        pretrained = load_model(config.model, precision=config.precision)
        stylizer = load_stylizer(config.stylizer, precision=config.precision)
        examples = (*data.training, *data.validation, *data.targets)
        check_readable([example.file for example in examples], "Checking images", progress)
        recipe = _recipe(config, method_name, pretrained, stylizer, data)
        sources = {name: [x.file for x in xs] for name, xs in by_domain(data.training).items()}
        bank = sample_bank(stylizer, sources, config.data.size, config.max_styles, progress)
        if config.nss.enabled:
            bank.check_count(config.nss.num_styles)
        targets = fingerprint(data.targets)
    hosts.check_same(targets)

    tuning = FineTuning(method, config.frozen_stages, config.frozen_norm)
    untrained = _untrained(pretrained, data.class_names, config.data.size)
    learnt, stats, rest = tuning.split(untrained, jax.random.key(config.seed))
    rest = jax.device_get(rest)

    def validate(weights: Weights) -> float:
        return count_right(tuning.join(*weights, rest), data.validation) / len(data.validation)

    task = Task(
        classifier_loss(tuning),
        Weights(learnt, stats),
        (rest, stylizer, bank),
        optimizer.build(plan.steps),
        functools.partial(
            training_batches, data.training, data.class_names,
            size=config.data.size, augmentation=augmentation, seed=config.seed,
        ),
        validate if data.validation else None,
    )  # fmt: skip
    plan = dataclasses.replace(plan, keep_best=data.keep_best)
    with open_workdir(workdir, config, {"config": recipe}):
        weights, chosen = loop.train(task, plan, workdir, progress=progress)
        model = tuning.join(*weights, rest)
        with hosts.together():
            # A sweep knows a model by its file's hash, which a later release's header would change.
            if hosts.is_lead() and not _holds(workdir / MODEL_FILE, model):
                own = None if config.stylizer == shipped.DEFAULT_STYLIZER else stylizer
                whole = dataclasses.replace(model, stylizer=own)
                save_model(whole, workdir / MODEL_FILE, bank, training=recipe)
        # Only now, with the model saved, is a target's label used.
        results = _results(workdir, data, chosen, score_domains(model, data.targets, progress))
    return Trained(workdir / MODEL_FILE, results)


def classifier_loss(tuning: FineTuning) -> Loss:
    """`tuning`'s loss as the loop calls it. What is frozen is `(rest, stylizer, bank)`."""
    mesh = hosts.mesh()

    def loss(weights: Weights, frozen: Any, rows: Rows, key: jax.Array, progress: Any) -> Any:
        rest, stylizer, bank = frozen
        labels, domains = (jax.numpy.asarray(rows[name]) for name in ("labels", "domains"))
        batch = Batch(as_floats(rows["images"]), labels, domains, progress, stylizer, bank, mesh)
        return tuning.loss(*weights, rest, batch, key)

    return loss


def _holds(path: Path, model: Classifier) -> bool:
    with contextlib.suppress(RadsError):  # A damaged file is written again.
        checksum = path.exists() and container.checksum(load_model(path).variables)
        return checksum == container.checksum(model.variables)
    return False


def _class_counts(data: Division) -> dict[str, int]:
    counts = collections.Counter(name_key(example.label) for example in data.training)
    return {name: counts[name_key(name)] for name in data.class_names}


def _announce(data: Division) -> None:
    """Says how the folders were read, while a mistake still costs nothing."""
    counts = ", ".join(f"{name} {count}" for name, count in _class_counts(data).items())
    _log.info("Training images of %s: %s.", ", ".join(by_domain(data.training)), counts)


def _results(
    workdir: Path, data: Division, chosen: loop.Chosen, scores: dict[str, Any]
) -> dict[str, Any]:
    """Writes `results.json`, keeping the scores of other targets from an earlier run."""
    path = workdir / "results.json"
    if hosts.is_lead() and path.exists():
        scores = json.loads(path.read_text())["targets"]["domains"] | scores
    accuracy = round(float(chosen.score), 6) if data.validation else None
    results = {
        "format_version": RUN_FORMAT_VERSION,
        "step": int(chosen.step),
        "training": _class_counts(data),
        "validation": {"accuracy": accuracy, "images": len(data.validation)},
        "targets": {"domains": scores, "pooled": pooled(scores)},
        "notes": data.notes,
    }
    if hosts.is_lead():
        write_json(path, results)
    return results


def _untrained(pretrained: Classifier, class_names: tuple[str, ...], size: int) -> Classifier:
    preprocessing = dataclasses.replace(
        pretrained.preprocessing, size=size, crop=None, interpolation="bilinear"
    )
    return dataclasses.replace(
        with_new_head(pretrained, class_names),
        preprocessing=preprocessing,
        origin=f"fine-tuned from {pretrained.origin}",
    )


def _recipe(
    config: ConfigDict, method: str, pretrained: Classifier, stylizer: Stylizer, data: Division
) -> dict[str, Any]:
    """The settings that decide the weights, with checksums for paths."""
    unused = {"log_every", *METHODS} - {config.method} | (set() if config.nss.enabled else {"nss"})
    recipe = {key: value for key, value in config.to_dict().items() if key not in unused}
    for key in ("root", "layout", "lists", "targets"):
        del recipe["data"][key]
    recipe["data"] |= {
        "sources": list(by_domain(data.training)),
        "fingerprint": fingerprint([*data.training, *data.validation]),
    }
    return recipe | {
        "method": method,
        "model": f"{pretrained.origin} {container.checksum(pretrained.variables)[:16]}",
        "stylizer": f"{stylizer.name} {pack_stylizer(stylizer).checksum()[:16]}",
        "precision": pretrained.network.precision,
    }


def check_config(config: ConfigDict) -> None:
    """Raises `UsageError` for a value that is wrong whatever the data and the devices."""
    data, share = config.data, config.data.validation_share
    rules = {
        "steps": (config.steps >= 1, "at least 1"),
        "data.size": (32 <= data.size <= 1024, "from 32 to 1024"),
        "data.max_per_class": (data.max_per_class >= 0, "at least 0"),
        "data.validation_share": (
            share is None or (isinstance(share, numbers.Real) and 0 <= float(share) < 1),
            "None, or from 0 to below 1",
        ),
        "protocol": (config.protocol in ("auto", *PROTOCOLS), "auto, single or multi"),
        "keep": (config.keep in ("auto", "last", "best"), "auto, last or best"),
        "frozen_stages": (0 <= config.frozen_stages <= 4, "from 0 to 4"),
        "max_styles": (config.max_styles >= 1, "at least 1"),
        "nss.num_styles": (config.nss.num_styles >= 1, "at least 1"),
        "nss.style_spread": (0 <= config.nss.get("style_spread", 1) < math.inf, "from 0 up"),
    }
    check_rules(config, rules)
