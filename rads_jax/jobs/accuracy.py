"""A classifier's plain accuracy on labelled images, over every device of every process."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from clu import metrics
from jax.sharding import Mesh

from rads_jax.data.examples import Example, by_domain, name_key
from rads_jax.data.pipelines import Rows, scoring_batches
from rads_jax.models.classifier import Classifier
from rads_jax.runtime import devices, hosts
from rads_jax.runtime.parallel import over_images, plain_batch_size
from rads_jax.runtime.progress import Progress, silent

type Score = dict[str, Any]


def count_right(
    model: Classifier, examples: Sequence[Example], task: str = "", progress: Progress = silent
) -> int:
    """How many of `examples`, all of known classes, `model` gets right. Every process calls it."""
    mesh = hosts.mesh()
    size = jax.process_count() * plain_batch_size()
    model, right = hosts.spread((model, metrics.Average.empty()), devices.sharding(mesh))
    batches = scoring_batches(examples, model.class_names, size, model.preprocessing)
    for index, rows in enumerate(batches):
        before = right
        right = _tally(model, hosts.spread(rows, devices.sharding(mesh, "images")), right, mesh)
        jax.block_until_ready(before)
        progress(task, min((index + 1) * size, len(examples)), len(examples))
    return int(right.total)


def score_domains(
    model: Classifier, examples: Sequence[Example], progress: Progress = silent
) -> dict[str, Score]:
    """The accuracy in each domain. Classes that `model` lacks are left out."""
    classes = set(map(name_key, model.class_names))
    scores = {}
    for domain, members in by_domain(examples).items():
        known = [example for example in members if name_key(example.label) in classes]
        right = count_right(model, known, f"Scoring {domain}", progress) if known else 0
        scores[domain] = _score(right, len(known), len(members) - len(known))
    return scores


def pooled(scores: Mapping[str, Score]) -> Score:
    """The accuracy over all of the domains' images."""
    keys = "right", "images", "of_other_classes"
    return _score(*(sum(score[key] for score in scores.values()) for key in keys))


def _score(right: int, images: int, left_out: int) -> Score:
    accuracy = right / images if images else None
    return {"accuracy": accuracy, "right": right, "images": images, "of_other_classes": left_out}


@jax.jit(static_argnames="mesh")
def _tally(model: Classifier, rows: Rows, right: metrics.Average, mesh: Mesh) -> metrics.Metric:
    logits = over_images(Classifier.__call__, model, rows["images"], mesh)
    hits = (logits.argmax(-1) == rows["labels"]) & jnp.isfinite(logits).all(-1)
    batch = metrics.Average.from_model_output(hits.astype(jnp.float32), jnp.asarray(rows["mask"]))
    return right.merge(batch)
