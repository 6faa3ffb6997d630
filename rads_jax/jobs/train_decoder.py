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
from rads_jax.data.images import require_images
from rads_jax.data.pairs import pair_batches
from rads_jax.errors import UsageError
from rads_jax.methods.decoder import Objective, decoder_loss
from rads_jax.models.classifier import Preprocessing
from rads_jax.models.inputs import as_floats
from rads_jax.report.sheets import save_preview
from rads_jax.runtime import loop
from rads_jax.runtime.files import claim
from rads_jax.runtime.model_files import load_model
from rads_jax.runtime.progress import Progress, silent
from rads_jax.runtime.style_files import load_encoder, save_stylizer
from rads_jax.style.bank import style_bank
from rads_jax.style.encoder import Encoder
from rads_jax.style.stylizer import DECODERS, Stylizer, decoder_inputs
from rads_jax.style.views import stylize

_PREVIEWS = 4


def train_decoder(config: ConfigDict, workdir: Path, progress: Progress = silent) -> Path:
    """Trains or resumes in `workdir`, and returns the path of the stylizer file."""
    _check(config)
    photos, paintings = (_images(config, key, progress) for key in ("photos", "paintings"))
    encoder = load_encoder(config.encoder, precision=config.precision)
    untrained = _untrained(config, encoder)
    task = _task(config, untrained, photos, paintings)

    # The data is known by its fingerprint, so that the file holds no path of its maker's.
    recipe = config.to_dict()
    recipe["data"]["photos"] = photos.fingerprint(contents=True)
    recipe["data"]["paintings"] = paintings.fingerprint(contents=True)
    if critic := task.frozen[1]:
        recipe["critic"] = critic.origin
    recipe |= {"encoder": encoder.origin, "precision": encoder.network.precision}

    def preview(step: int, variables: Any) -> None:
        stylizer = dataclasses.replace(untrained, variables=jax.device_get(variables))
        images, styles = (_spaced(x.paths, 2 * config.data.size) for x in (photos, paintings))
        views = np.asarray(stylize(stylizer, images, style_bank(stylizer, styles)))
        (workdir / "previews").mkdir(exist_ok=True)
        save_preview(images, styles, views, workdir / "previews" / f"{step:06}.png")

    with claim(workdir, {"job": "train", "config": recipe, "encoder": encoder.checksum}):
        variables = loop.train(
            task,
            workdir,
            steps=config.steps,
            seed=config.seed,
            log_every=config.log_every,
            checkpoint_every=config.checkpoint_every,
            on_checkpoint=preview,
            progress=progress,
        )
        path = workdir / "model.safetensors"
        save_stylizer(dataclasses.replace(untrained, variables=variables), path, recipe)
    return path


def _task(
    config: ConfigDict, untrained: Stylizer, photos: Listing, paintings: Listing
) -> loop.Task:
    objective = Objective(**config.loss)
    judge = untrained.encoder
    if len(objective.style_weights) == 6:
        judge = load_encoder(config.encoder, levels=5, precision=config.precision)
    critic = load_model(config.critic) if objective.critic_weight else None

    def loss(variables: Any, frozen: Any, batch: Any, key: jax.Array) -> Any:
        stylizer = dataclasses.replace(untrained, variables=variables)
        content, style = as_floats(batch["content"]), as_floats(batch["style"])
        judge, critic = frozen
        return decoder_loss(objective, stylizer, judge, critic, content, style)

    options = {k: v for k, v in config.data.items() if k not in ("photos", "paintings")}
    batches = functools.partial(
        pair_batches,
        photos.paths,
        paintings.paths,
        batch_size=config.batch_size,
        seed=config.seed,
        **options,
    )
    return loop.Task(loss, untrained.variables, (judge, critic), _optimizer(config), batches)


def _untrained(config: ConfigDict, encoder: Encoder) -> Stylizer:
    decoder = DECODERS[config.design](**config[config.design])

    @jax.jit
    def initialise(encoder: Encoder) -> Any:
        content = encoder(jax.numpy.zeros((1, 32, 32, 3)))
        inputs = decoder_inputs(decoder, content, content.style)
        return decoder.init(jax.random.key(config.seed), *inputs)

    return Stylizer(encoder, initialise(encoder), decoder, config.name)


def _optimizer(config: ConfigDict) -> optax.GradientTransformation:
    options = config.optimizer
    rate = optax.warmup_cosine_decay_schedule(
        init_value=0.0,
        peak_value=options.learning_rate,
        warmup_steps=min(options.warmup_steps, config.steps - 1),
        decay_steps=config.steps,
        end_value=options.learning_rate * options.final_share,
    )
    clip = optax.clip_by_global_norm(options.clip_norm) if options.clip_norm else optax.identity()
    return optax.chain(clip, optax.adam(rate, b2=options.b2))


def _check(config: ConfigDict) -> None:
    data, loss, widths = config.data, config.loss, config.compact.widths
    counts = ("steps", "batch_size", "log_every", "checkpoint_every", "huang.width")
    rules = {key: (config[key] >= 1, "at least 1") for key in counts} | {
        "seed": (0 <= config.seed < 2**32, "from 0 to 2**32 - 1"),
        "design": (config.design in DECODERS, " or ".join(DECODERS)),
        "compact.widths": (len(widths) == 4 and min(widths) >= 2, "four numbers from 2 up"),
        "compact.code_size": (
            config.compact.code_size == 0 or config.compact.code_size >= 3,
            "0, or at least 3",
        ),
        "optimizer.warmup_steps": (config.optimizer.warmup_steps >= 0, "at least 0"),
        "data.photos": (data.photos, "a folder of photographs"),
        "data.paintings": (data.paintings, "a folder of paintings"),
        "data.size": (data.size >= 32, "at least 32"),
        "data.crop": (
            len(data.crop) == 2 and 0 < data.crop[0] <= data.crop[1] <= 1,
            "like (0.4,0.8)",
        ),
        "loss.style_weights": (len(loss.style_weights) in (5, 6), "five or six numbers"),
        "optimizer.learning_rate": (config.optimizer.learning_rate > 0, "above 0"),
    }
    for key, (holds, wanted) in rules.items():
        if not holds:
            raise UsageError(f"--config.{key} must be {wanted}, not {config[key]!r}.")


def _images(config: ConfigDict, key: str, progress: Progress) -> Listing:
    """Lists a folder and reads all of it, so that a bad file is named now and not hours in."""
    listing = find_images(config.data[key])
    for done, _ in enumerate(require_images(listing.paths, Preprocessing(size=16)), 1):
        progress(f"Checking {key}", done, len(listing.paths))
    return listing


def _spaced(paths: Sequence[Path], size: int) -> np.ndarray:
    chosen = paths[:: max(1, len(paths) // _PREVIEWS)][:_PREVIEWS]
    return np.stack(list(require_images(chosen, Preprocessing(size=size))))
