"""A gate at work: batches of files go to the devices, and a row comes back for each."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import PRNGKeyArray

from rads_jax.data.batches import map_images
from rads_jax.data.images import ImageError, ImageFile
from rads_jax.errors import RadsError
from rads_jax.jobs.predictions import Judged, Prediction, describe, failure
from rads_jax.models.classifier import Classifier
from rads_jax.models.inputs import Images
from rads_jax.runtime.devices import seeded_key
from rads_jax.runtime.parallel import batch_mesh, filled, over_images, parallel, replicate
from rads_jax.runtime.programs import remembered, returnable
from rads_jax.runtime.rounds import Rounds
from rads_jax.smoothing.scores import SCORES, Answer, answer
from rads_jax.smoothing.votes import Model, Votes, plain_votes, shrink, smooth
from rads_jax.style.bank import StyleBank
from rads_jax.style.stylizer import Stylizer

if TYPE_CHECKING:
    from rads_jax.jobs.gate import Gate

_PREVIEW_SIZE = 96
# As XLA, PyTorch on a GPU and on a CPU, and onnxruntime say it.
_EXHAUSTED = ("RESOURCE_EXHAUSTED", "out of memory", "can't allocate memory", "Failed to allocate")

returnable(Votes)
returnable(Answer)


def judge(
    gate: Gate,
    files: Sequence[ImageFile],
    batch_size: int,
    change: Callable[..., Images] | None = None,
    *,
    previews: bool = False,
) -> Iterator[Prediction]:
    """A row for each file, in order. `change` alters the pixels first, under `parallel`."""
    vote = _voter(gate, batch_size, previews * min(_PREVIEW_SIZE, gate.preprocessing.size))

    def start(batch: Sequence[ImageFile], pixels: np.ndarray) -> Iterator[Prediction]:
        outcome: Future[Judged] = Future()
        try:
            outcome.set_result(vote(pixels))
        except Exception as error:  # Kept until the rows before these are out.
            outcome.set_exception(error)
        return rows(batch, pixels, outcome)

    def rows(
        batch: Sequence[ImageFile], pixels: np.ndarray, outcome: Future[Judged]
    ) -> Iterator[Prediction]:
        try:
            results = jax.device_get(outcome.result())
        except Exception as error:  # A user's model can raise anything.
            reason = _model_fault(gate, error)
            if len(batch) == 1:
                yield failure(batch[0], reason)
                return
            for i in range(len(batch)):  # So that one bad image costs its neighbours nothing.
                yield from start(batch[i : i + 1], pixels[i : i + 1])
        else:
            for i, path in enumerate(batch):
                own = jax.tree.map(lambda x, i=i: x[i], results)
                row = describe(path, own, gate.class_names, gate.rule)
                yield dataclasses.replace(row, plain_confidence=None) if gate.labels_only else row

    def changed(batch: Sequence[ImageFile], pixels: np.ndarray) -> Iterator[Prediction]:
        return start(batch, np.asarray(parallel(change, batch_size)(pixels)) if change else pixels)

    overlap = not gate.in_rounds  # Rounds wait for the devices themselves.
    for row in map_images(changed, files, gate.preprocessing, batch_size, overlap=overlap):
        yield failure(row.path, row.reason) if isinstance(row, ImageError) else row


def _voter(gate: Gate, batch_size: int, preview_size: int) -> Callable[[np.ndarray], Judged]:
    mesh, key = batch_mesh(batch_size), seeded_key(gate.seed)
    model, stylizer, bank = replicate((gate.model, gate.stylizer, gate.bank), mesh)
    # A model that gives labels alone still has `confidence`, at 1, as evaluations' baseline.
    scores = tuple(x for x in SCORES if x in (*gate.scores, "confidence"))
    if gate.in_rounds:
        rounds = Rounds(
            model, stylizer, bank, key, gate.num_styles, gate.style_strength, gate.on_host,
            gate.threshold if gate.early_exit else None, preview_size,
            batch_size + -batch_size % mesh.shape["images"], mesh,
        )  # fmt: skip
        return lambda pixels: _with_answers(rounds(pixels), scores)

    vote = (remembered if _is_all_ours(gate) else _bound)(
        _vote, model, stylizer, bank, key, gate.style_strength, num_styles=gate.num_styles,
        preview_size=preview_size, scores=scores, mesh=mesh,
    )  # fmt: skip
    return lambda pixels: vote(filled(pixels, batch_size, mesh))


def _is_all_ours(gate: Gate) -> bool:
    """Whether voting runs no code of a user's."""
    if not isinstance(gate.model, Classifier):
        return False
    parts: list[object] = [gate.model, gate.model.network]
    if own := gate.stylizer:
        parts += [own, own.decoder, own.encoder, own.encoder.network, gate.bank]
    return all(type(part).__module__.startswith("rads_jax.") for part in parts)


def _bound(function: Callable[..., Judged], *fixed: Any, **static: Any) -> Callable[..., Judged]:
    return lambda images: function(images, *fixed, **static)


def _vote(
    images: Images,
    model: Model,
    stylizer: Stylizer,
    bank: StyleBank | None,
    key: PRNGKeyArray,
    strength: float,
    *,
    num_styles: int,
    preview_size: int,
    scores: tuple[str, ...],
    mesh: Mesh,
) -> Judged:
    if bank is None:
        small = shrink(images, preview_size)[:, None] if preview_size else None
        votes = dataclasses.replace(over_images(plain_votes, model, images, mesh), previews=small)
    else:
        votes = smooth(
            model, stylizer, bank, images, key, num_styles, style_strength=strength,
            preview_size=preview_size, mesh=mesh,
        )  # fmt: skip
    return _with_answers(votes, scores)


@jax.jit(static_argnames="scores")
def _with_answers(votes: Votes, scores: tuple[str, ...]) -> Judged:
    return votes, {score: answer(votes, score) for score in scores}


def _model_fault(gate: Gate, error: Exception) -> str:
    """Why a user's model failed. Outages and faults of the machine stop the run, unrecorded."""
    if any(words in str(error) for words in _EXHAUSTED) or isinstance(error, MemoryError):
        raise RadsError("Out of memory. Lower batch_size (--batch-size), and run again.") from error
    restyling_failed = gate.on_host and isinstance(error, jax.errors.JaxRuntimeError)
    if restyling_failed or isinstance(gate.model, Classifier):
        raise RadsError(f"The device could not run the model: {error}") from error
    summary = str(error).strip().partition("\n")[0]
    reason = f"the model failed: {type(error).__name__}: {summary}"
    if gate.model.is_down(gate.preprocessing.size):
        raise RadsError(
            f"Having worked at first, {reason}. Put that right, and run the same command again."
        ) from error
    return reason
