"""TT-NSS over files: the one path from a picture on disk to a decision."""

import dataclasses
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import jax
import numpy as np
from jax.sharding import Mesh

from rads_jax.data.batches import map_images
from rads_jax.data.folders import find_images
from rads_jax.data.images import ImageError, ImageFile
from rads_jax.data.tables import read_class_names
from rads_jax.errors import RadsError, UsageError
from rads_jax.jobs.styles import resolve_styles
from rads_jax.models.classifier import Classifier, Preprocessing
from rads_jax.models.inputs import Images
from rads_jax.runtime import shipped
from rads_jax.runtime.devices import PrecisionChoice, seeded_key
from rads_jax.runtime.files import PathLike
from rads_jax.runtime.model_files import imagenet_class_names, load_model
from rads_jax.runtime.parallel import (
    batch_mesh,
    check_batch_size,
    default_batch_size,
    parallel,
    replicate,
)
from rads_jax.runtime.progress import Progress, silent
from rads_jax.runtime.style_files import load_stylizer
from rads_jax.smoothing.decisions import Decision, Outcome, decide
from rads_jax.smoothing.votes import Model, Votes, as_pytree, smooth
from rads_jax.style.bank import StyleBank
from rads_jax.style.stylizer import Stylizer
from rads_jax.style.views import check_share


@dataclasses.dataclass(frozen=True)
class Prediction:
    """The result for one file. With an `error`, only `path`, `decision` and `reason` are set.

    Attributes:
        path: The file.
        decision: `accept`, `abstain` or `error`.
        label: The class with the most votes. Rely on it only where the decision is `accept`.
        agreement: That class's share of the votes.
        plain_label: The model's answer on the image as it is.
        plain_confidence: The probability of that answer.
        reason: Why the image was not accepted.
        votes: The number of votes for each class that got any, most first.
        styles: The index in the bank of each view's style.
        view_labels: What each of those views voted for.
    """

    path: str
    decision: str
    label: str | None = None
    agreement: float | None = None
    plain_label: str | None = None
    plain_confidence: float | None = None
    reason: str = ""
    votes: dict[str, int] = dataclasses.field(default_factory=dict)
    styles: tuple[int, ...] = ()
    view_labels: tuple[str, ...] = ()


class Gate:
    """A classifier that accepts or abstains on each picture, by Algorithm 1.

    Args:
        model: A name or file as for `load_model`, a loaded model, or a JAX function from float
            images in [0, 1] to logits.
        styles: A bank, a bank file, or images like those that the model was trained on. By
            default, the model's own bank, or the shipped photographs for ImageNet models.
        stylizer: A name or file as for `load_stylizer`, or a loaded stylizer.
        num_styles: Votes for each image.
        min_agreement: The share of the votes that the top class needs.
        style_strength: From 0, which keeps the image's own style, to 1.
        seed: With an image's pixels, fixes its styles.
        class_names: One for each logit, or a file of them. A function's default is numbers.
        preprocessing: How files are resized, in place of the model's own. A function's default
            is the whole picture at 224x224. A model always normalises for itself.
        precision: For what is loaded here. `auto` is bfloat16 where the hardware has it.
        batch_size: Images in each XLA call. By default it suits the hardware.
        progress: Told of the progress in measuring `styles`.
    """

    def __init__(
        self,
        model: Model | PathLike = shipped.DEFAULT_MODEL,
        styles: StyleBank | PathLike | None = None,
        *,
        stylizer: Stylizer | PathLike = shipped.DEFAULT_STYLIZER,
        num_styles: int = 10,
        min_agreement: float = 0.6,
        style_strength: float = 1.0,
        seed: int = 0,
        class_names: Sequence[str] | PathLike | None = None,
        preprocessing: Preprocessing | None = None,
        precision: PrecisionChoice = "auto",
        batch_size: int | None = None,
        progress: Progress = silent,
    ) -> None:
        check_share("min_agreement", min_agreement)
        check_share("style_strength", style_strength)
        check_batch_size(batch_size)
        self.num_styles, self.min_agreement = num_styles, min_agreement
        self.style_strength, self.batch_size = style_strength, batch_size
        self.seed, self._key = seed, seeded_key(seed)

        if isinstance(model, str | os.PathLike):
            model = load_model(model, precision=precision)
        self.model = as_pytree(model)
        self.class_names = _class_names(model, class_names)
        self.preprocessing = preprocessing or getattr(model, "preprocessing", Preprocessing())
        if not isinstance(stylizer, Stylizer):
            stylizer = load_stylizer(stylizer, precision=precision)
        self.stylizer = stylizer

        styles = _own_styles(model) if styles is None else styles
        self.bank = resolve_styles(styles, stylizer, self.preprocessing.size, progress)
        self.bank.check_count(num_styles)

    def predict(self, paths: PathLike | Iterable[PathLike]) -> Iterator[Prediction]:
        """One `Prediction` for each file, or each image in a folder, in order, as they finish."""
        if isinstance(paths, str | os.PathLike):
            paths = find_images(paths).paths
        files = [Path(path) for path in paths]
        size = self.batch_size or default_batch_size(len(files))
        model, stylizer, bank = replicate((self.model, self.stylizer, self.bank), batch_mesh(size))

        def judge(images: Images, mesh: Mesh | None = None) -> tuple[Votes, Decision]:
            votes = smooth(
                model, stylizer, bank, images, self._key, self.num_styles,
                style_strength=self.style_strength, mesh=mesh,
            )  # fmt: skip
            return votes, decide(votes, self.min_agreement)

        spread = parallel(judge, size)

        def predict_batch(batch: Sequence[Path], pixels: np.ndarray) -> Iterator[Prediction]:
            try:
                results = spread(pixels)
            except Exception as error:  # A user's model can raise anything.
                reason = _model_fault(model, error)
                yield from (_failure(path, reason) for path in batch)
            else:
                for i, path in enumerate(batch):
                    yield self._describe(path, *jax.tree.map(lambda x, i=i: x[i], results))

        for row in map_images(predict_batch, files, self.preprocessing, size):
            yield _failure(row.path, row.reason) if isinstance(row, ImageError) else row

    def _describe(self, path: Path, votes: Votes, decision: Decision) -> Prediction:
        outcome, counts = Outcome(int(decision.outcome)), np.asarray(votes.counts)
        names = self.class_names or tuple(map(str, range(len(counts))))
        if len(names) != len(counts):
            return _failure(
                path, f"the model gave {len(counts)} logits for {len(names)} class names"
            )
        if outcome is Outcome.ERROR:
            return _failure(path, "the model's or the stylizer's output is not finite")
        reason = ""
        if votes.blank:
            reason = "the picture is blank"
        elif outcome is Outcome.ABSTAIN:
            reason = f"only {counts.max()} of {self.num_styles} votes agree"
        ranked = sorted(np.flatnonzero(counts), key=lambda c: (-counts[c], c != decision.label))
        return Prediction(
            path=str(path),
            decision=str(outcome),
            label=names[int(decision.label)],
            agreement=int(counts.max()) / self.num_styles,
            plain_label=names[int(votes.plain_label)],
            plain_confidence=float(votes.plain_confidence),
            reason=reason,
            votes={names[c]: int(counts[c]) for c in ranked},
            styles=tuple(votes.styles.tolist()),
            view_labels=tuple(names[c] for c in votes.view_labels.tolist()),
        )


def _failure(path: ImageFile, reason: str) -> Prediction:
    return Prediction(str(path), str(Outcome.ERROR), reason=reason)


def _own_styles(model: Model) -> StyleBank | str:
    if isinstance(model, Classifier) and model.bank is not None:
        return model.bank
    if isinstance(model, Classifier) and model.class_names == imagenet_class_names():
        return shipped.DEFAULT_BANK
    raise UsageError(
        "This model carries no styles. Give its training images as styles (--styles), or "
        f"{shipped.DEFAULT_BANK} if it was trained on everyday photographs."
    )


def _model_fault(model: Model, error: Exception) -> str:
    """Why a user's function failed. Faults of the machine stop the run, and are never recorded."""
    if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error):
        raise RadsError("Out of memory. Lower batch_size (--batch-size), and run again.") from error
    if isinstance(model, Classifier):
        raise RadsError(f"The device could not run the model: {error}") from error
    summary = str(error).strip().partition("\n")[0]
    return f"the model failed: {type(error).__name__}: {summary}"


def _class_names(model: Model, given: Sequence[str] | PathLike | None) -> tuple[str, ...]:
    if isinstance(given, str | os.PathLike):
        given = read_class_names(Path(given))
    own = model.class_names if isinstance(model, Classifier) else ()
    names = own if given is None else tuple(given)
    if own and len(names) != len(own):
        raise UsageError(
            f"The model has {len(own)} classes, and {len(names)} class names were given. "
            "Give one name for each, in a file one on each line with no header."
        )
    if len(set(names)) < len(names):
        repeated = next(name for i, name in enumerate(names) if name in names[:i])
        raise UsageError(f"Two classes are named {repeated!r}. Give each its own name.")
    return names
