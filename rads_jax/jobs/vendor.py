"""`rads vendor`: an inheritable model from labelled images."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from rads_jax import openset
from rads_jax.data.examples import Example, class_names, fingerprint, name_key
from rads_jax.data.images import check_readable
from rads_jax.data.known_classes import VendorsImages, find_vendors_images
from rads_jax.errors import UsageError
from rads_jax.jobs.features import FeatureStore, check_count
from rads_jax.jobs.inheriting import Trainer
from rads_jax.jobs.recipes import load_recipe
from rads_jax.jobs.styles import sample_bank
from rads_jax.models.classifier import Classifier
from rads_jax.models.inheritable import UNKNOWN
from rads_jax.openset import handover
from rads_jax.runtime import container, hub
from rads_jax.runtime.configs import changed
from rads_jax.runtime.files import PathLike, check_new_file, working_towards
from rads_jax.runtime.model_files import load_model, save_model
from rads_jax.runtime.progress import Progress, silent
from rads_jax.runtime.style_files import load_stylizer

type Report = dict[str, Any]

# The images in each style, and the fewest and the most styles.
_AVERAGED, _FEWEST_STYLES, _MOST_STYLES = 5, 10, 32
# A mean of unit features is this long only if they hardly differ.
_ONE_PICTURE = 0.9995

_log = logging.getLogger(__name__)


def vendor(
    labelled: PathLike,
    config: PathLike | ConfigDict = "default",
    *,
    out: PathLike | None = None,
    classes: str | Sequence[str] = "",
    domains: str | Sequence[str] = "",
    model: PathLike = "",
    with_styles: bool = False,
    progress: Progress = silent,
) -> tuple[Classifier, Report]:
    """Trains a model that clients can adapt, and reports how it does on held-out images.

    Args:
        labelled: Class folders, domains of them, or a prepared data set.
        config: The recipe `default`, `best` or `paper`, a config's name, or a loaded one.
        out: A new file to save the model as.
        classes: Those to learn, as a list or between commas. By default, all.
        domains: Likewise those to learn from, if `labelled` has several.
        model: The backbone, in place of the config's. As for `load_model`.
        with_styles: Adds averaged styles of the images, with their stylizer, for TT-NSS.
        progress: Told of the work.
    """
    given = {
        "data.root": labelled,
        "data.classes": classes if isinstance(classes, str) else ",".join(classes),
        "data.sources": domains if isinstance(domains, str) else ",".join(domains),
        "model": model,
    }
    config = changed(load_recipe(config), {key: str(x) for key, x in given.items() if x})
    if out is not None:
        check_new_file(Path(out))
    images, backbone = prepare_vendor(config)
    check_readable([x.file for x in images.examples], "Checking images", progress)
    if with_styles:
        backbone = _with_styles(backbone, images.training, config, progress)
    recipe = vendors_recipe(config, backbone)
    identity = {"job": "vendor", "config": recipe, "images": fingerprint(images.examples)}
    with working_towards(out, identity) as workdir:
        store = FeatureStore(None if out is None else workdir / "features", progress)
        trained, report = train_vendor(config, images, backbone, store, workdir, progress)
        if out is not None:
            save_model(trained, out, training=recipe | {"report": report})
    return trained, report


def prepare_vendor(config: ConfigDict) -> tuple[VendorsImages, Classifier]:
    """The config's images and its backbone."""
    images = find_vendors_images(config.data, config.seed)
    check_count(len(images.examples))
    _log.info("Images: %s.", ", ".join(f"{name} {n}" for name, n in images.counts().items()))
    pretrained = load_model(config.model, precision=config.precision)
    size = config.data.size or pretrained.preprocessing.size
    preprocessing = dataclasses.replace(pretrained.preprocessing, size=size, crop=None)
    # Any other origin may hold the name of one of the vendor's files.
    published = pretrained.origin.partition("@")[0] in (*hub.CLASSIFIERS, *hub.BACKBONES)
    origin = f"inheritable, on {pretrained.origin if published else 'weights of its own'}"
    return images, dataclasses.replace(
        pretrained.backbone(), preprocessing=preprocessing, origin=origin
    )


def vendors_recipe(config: ConfigDict, backbone: Classifier) -> dict[str, Any]:
    """The settings that decide the weights. No path is among them, nor any domain's name."""
    whole = config.to_dict()
    return {key: whole[key] for key in ("seed", "vendor", "augment", "frozen_norm")} | {
        "data": {key: whole["data"][key] for key in ("size", "validation_share", "max_per_class")},
        "model": container.checksum(backbone.variables)[:16],
        "precision": backbone.network.precision,
    }


def train_vendor(
    config: ConfigDict,
    images: VendorsImages,
    backbone: Classifier,
    store: FeatureStore,
    workdir: Path,
    progress: Progress,
) -> tuple[Classifier, Report]:
    """The vendor's model, and its figures on the held-out images."""
    own, names = config.vendor, class_names(images.examples)
    known, numbers = len(names), {name_key(name): index for index, name in enumerate(names)}
    labels, truth = (
        np.array([numbers[name_key(x.label)] for x in part], np.int32)
        for part in (images.training, images.held_out)
    )
    trainer = Trainer(config, "vendor", [x.file for x in images.training], store, workdir, progress)

    def prototypes(model: Classifier) -> openset.Prototypes:
        found = openset.class_prototypes(trainer.features(model).mean(0), labels, known)
        if (alike := np.linalg.norm(found.means, axis=-1) > _ONE_PICTURE).any():
            raise UsageError(
                f"The images of {names[alike.argmax()]} are all but one picture, which their mean "
                "would give away. Give different ones, or leave it out with --classes."
            )
        return found

    network = backbone.network.clone(
        num_classes=known + 1, negatives=own.negatives_per_class * known,
        head_widths=tuple(own.head_widths),
    )  # fmt: skip
    model = dataclasses.replace(backbone, network=network, class_names=(*names, UNKNOWN))
    if own.head_widths:
        example = np.zeros((1, model.feature_count), np.float32)
        model = model.with_head(jax.jit(model.head.init)(trainer.key("head"), example))
    else:
        head = openset.cosine_head(trainer.key("head"), prototypes(model), network.negatives)
        model = model.with_head(head)

    if own.pretraining_steps:
        model = trainer.fit(model, openset.Pretraining(labels, known), own.pretraining_steps)
    if own.steps:
        views = trainer.features(model)
        negatives = openset.make_negatives(
            trainer.key("splicing"), np.concatenate(views), np.tile(labels, len(views)),
            own.num_negatives, own.splice_share,
        )  # fmt: skip
        _, clusters = openset.kmeans(trainer.key("clusters"), negatives, network.negatives)
        objective = openset.WithNegatives(labels, known, negatives, clusters, own.negative_weight)
        model = trainer.fit(model, objective, own.steps)

    held_out = store(model, [x.file for x in images.held_out])[0]
    model = handover.for_clients(model, prototypes(model), held_out, own.operating_point)
    answers = np.asarray(handover.answers(model, held_out))
    return model, {
        "images": images.counts(),
        "held_out": len(truth),
        "accuracy": round(float(np.mean(answers == truth)), 4),
        "called_unknown": round(float(np.mean(answers == known)), 4),
    }


def _with_styles(
    model: Classifier, examples: list[Example], config: ConfigDict, progress: Progress
) -> Classifier:
    stylizer = load_stylizer(config.stylizer, precision=config.precision)
    files, size = {"source": [example.file for example in examples]}, model.preprocessing.size
    bank = sample_bank(stylizer, files, size, _AVERAGED * _MOST_STYLES, progress)
    if len(bank) < _AVERAGED * _FEWEST_STYLES:
        raise UsageError(
            f"Styles need {_AVERAGED * _FEWEST_STYLES} training images, since each is the mean of "
            f"{_AVERAGED}, and there are {len(bank)}. Give more, or leave out --with-styles."
        )
    return dataclasses.replace(model, bank=bank.averaged(_AVERAGED), stylizer=stylizer)
