"""`rads train --config decoder`: trains a stylizer's decoder on photographs and paintings."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax
from ml_collections import ConfigDict

from rads_jax.data.folders import Listing, find_images
from rads_jax.data.images import check_readable, require_images
from rads_jax.data.pairs import pair_batches
from rads_jax.jobs.workdirs import MODEL_FILE, Trained, open_workdir, read_plan
from rads_jax.methods.decoder import Objective, decoder_loss
from rads_jax.models.classifier import Preprocessing
from rads_jax.models.inputs import as_floats
from rads_jax.report.sheets import save_preview
from rads_jax.runtime import hosts, loop
from rads_jax.runtime.configs import check_rules
from rads_jax.runtime.model_files import load_model
from rads_jax.runtime.optimizers import Optimizer
from rads_jax.runtime.progress import Progress, silent
from rads_jax.runtime.step import Task, Weights
from rads_jax.runtime.style_files import load_encoder, save_stylizer
from rads_jax.style.bank import style_bank
from rads_jax.style.encoder import Encoder
from rads_jax.style.stylizer import DECODERS, Stylizer, decoder_inputs
from rads_jax.style.views import stylize

_PREVIEWS = 4


def train_decoder(config: ConfigDict, workdir: Path, progress: Progress = silent) -> Trained:
    """Trains or resumes in `workdir`, and saves the stylizer there."""
    with hosts.together():
        _check(config)
        plan = read_plan(config)
        optimizer = Optimizer(**config.optimizer).build(plan.steps)
        photos, paintings = (_images(config, key, progress) for key in ("photos", "paintings"))
        encoder = load_encoder(config.encoder, precision=config.precision)
        untrained = _untrained(config, encoder)
        task = _task(config, untrained, optimizer, photos, paintings)

    # The data is known by its fingerprint, so that the file holds no path of its maker's.
    recipe = config.to_dict()
    del recipe["log_every"]
    recipe["data"]["photos"] = photos.fingerprint(contents=True)
    recipe["data"]["paintings"] = paintings.fingerprint(contents=True)
    if critic := task.frozen[1]:
        recipe["critic"] = critic.origin
    recipe |= {"encoder": encoder.origin, "precision": encoder.network.precision}

    def preview(step: int, weights: Weights) -> None:
        stylizer = dataclasses.replace(untrained, variables=weights.params)
        images, styles = (_spaced(x.paths, 2 * config.data.size) for x in (photos, paintings))
        views = np.asarray(stylize(stylizer, images, style_bank(stylizer, styles)))
        (workdir / "previews").mkdir(exist_ok=True)
        save_preview(images, styles, views, workdir / "previews" / f"{step:06}.png")

    path = workdir / MODEL_FILE
    with open_workdir(workdir, config, {"config": recipe, "encoder": encoder.checksum}):
        weights, _ = loop.train(task, plan, workdir, on_checkpoint=preview, progress=progress)
        if hosts.is_lead():
            save_stylizer(dataclasses.replace(untrained, variables=weights.params), path, recipe)
    return Trained(path)


def _task(
    config: ConfigDict,
    untrained: Stylizer,
    optimizer: optax.GradientTransformation,
    photos: Listing,
    paintings: Listing,
) -> Task:
    objective = Objective(**config.loss)
    judge = untrained.encoder
    if len(objective.style_weights) == 6:
        judge = load_encoder(config.encoder, levels=5, precision=config.precision)
    critic = load_model(config.critic) if objective.critic_weight else None

    def loss(weights: Weights, frozen: Any, batch: Any, key: Any, progress: Any) -> Any:
        stylizer = dataclasses.replace(untrained, variables=weights.params)
        content, style = as_floats(batch["content"]), as_floats(batch["style"])
        judge, critic = frozen
        value, terms = decoder_loss(objective, stylizer, judge, critic, content, style)
        return value, (terms, weights.stats)

    options = {k: v for k, v in config.data.items() if k not in ("photos", "paintings")}
    batches = functools.partial(
        pair_batches, photos.paths, paintings.paths, seed=config.seed, **options
    )
    return Task(loss, Weights(untrained.variables, {}), (judge, critic), optimizer, batches)


def _untrained(config: ConfigDict, encoder: Encoder) -> Stylizer:
    decoder = DECODERS[config.design](**config[config.design])

    @jax.jit
    def initialise(encoder: Encoder) -> Any:
        content = encoder(jax.numpy.zeros((1, 32, 32, 3)))
        inputs = decoder_inputs(decoder, content, content.style)
        return decoder.init(jax.random.key(config.seed), *inputs)

    return Stylizer(encoder, initialise(encoder), decoder, config.name)


def _check(config: ConfigDict) -> None:
    data, loss, widths = config.data, config.loss, config.compact.widths
    rules = {
        "huang.width": (config.huang.width >= 1, "at least 1"),
        "design": (config.design in DECODERS, " or ".join(DECODERS)),
        "compact.widths": (len(widths) == 4 and min(widths) >= 2, "four numbers from 2 up"),
        "compact.code_size": (
            config.compact.code_size == 0 or config.compact.code_size >= 3,
            "0, or at least 3",
        ),
        "data.photos": (data.photos, "a folder of photographs"),
        "data.paintings": (data.paintings, "a folder of paintings"),
        "data.size": (data.size >= 32, "at least 32"),
        "data.crop": (
            len(data.crop) == 2 and 0 < data.crop[0] <= data.crop[1] <= 1,
            "like (0.4,0.8)",
        ),
        "loss.style_weights": (len(loss.style_weights) in (5, 6), "five or six numbers"),
    }
    check_rules(config, rules)


def _images(config: ConfigDict, key: str, progress: Progress) -> Listing:
    listing = find_images(config.data[key])
    check_readable(listing.paths, f"Checking {key}", progress)
    return listing


def _spaced(paths: Sequence[Path], size: int) -> np.ndarray:
    chosen = paths[:: max(1, len(paths) // _PREVIEWS)][:_PREVIEWS]
    return np.stack(list(require_images(chosen, Preprocessing(size=size))))
