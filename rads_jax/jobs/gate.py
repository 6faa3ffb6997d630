"""TT-NSS over files: the one path from a picture on disk to a decision."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import jax
import numpy as np
from jax.sharding import Mesh

from rads_jax.data.batches import map_images
from rads_jax.data.folders import find_images
from rads_jax.data.images import ImageError, ImageFile
from rads_jax.data.tables import read_class_names
from rads_jax.errors import RadsError, UsageError
from rads_jax.jobs.predictions import Judged, Prediction, describe, failure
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
    over_images,
    parallel,
    plain_batch_size,
    replicate,
)
from rads_jax.runtime.progress import Progress, silent
from rads_jax.runtime.style_files import load_stylizer
from rads_jax.smoothing.decisions import decide_by
from rads_jax.smoothing.scores import SCORES, answer, check_score
from rads_jax.smoothing.votes import Model, as_pytree, plain_votes, smooth
from rads_jax.style.bank import StyleBank
from rads_jax.style.stylizer import Stylizer
from rads_jax.style.views import check_share

_PLAIN_SCORE = "confidence"


class Gate:
    """A classifier that accepts or abstains on each picture, by what its restyled views say.

    Args:
        model: A name or file as for `load_model`, a loaded model, or a JAX function from float
            images in [0, 1] to logits.
        styles: A bank, a bank file, or images like those that the model was trained on. By
            default, the model's own bank, or the shipped photographs for ImageNet models. An
            open-set model with none is run plainly, and by default never abstains.
        stylizer: A name or file as for `load_stylizer`, or a loaded stylizer. By default, the
            model's own or else the shipped one.
        num_styles: Votes for each image. With 0, an open-set model is run plainly.
        score: One of `SCORES`, which picks the class and says how sure it is.
        threshold: The least score to accept. The default is not calibrated.
        min_agreement: In place of those two, Algorithm 1: the share of the votes to accept.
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
        stylizer: Stylizer | PathLike | None = None,
        num_styles: int = 10,
        score: str | None = None,
        threshold: float | None = None,
        min_agreement: float | None = None,
        style_strength: float = 1.0,
        seed: int = 0,
        class_names: Sequence[str] | PathLike | None = None,
        preprocessing: Preprocessing | None = None,
        precision: PrecisionChoice = "auto",
        batch_size: int | None = None,
        progress: Progress = silent,
    ) -> None:
        self.score, self.threshold = resolve_rule(min_agreement, score, threshold)
        check_share("style_strength", style_strength)
        check_batch_size(batch_size)
        self.num_styles = num_styles
        self.style_strength, self.batch_size = style_strength, batch_size
        self.seed, self._key = seed, seeded_key(seed)

        if isinstance(model, str | os.PathLike):
            model = load_model(model, precision=precision)
        if isinstance(model, Classifier):
            model.check_head()
        self.model = as_pytree(model)
        self.class_names = _class_names(model, class_names)
        self.preprocessing = preprocessing or getattr(model, "preprocessing", Preprocessing())
        self.open_set = isinstance(model, Classifier) and model.open_set
        self.stylizer: Stylizer | None = None
        self.bank: StyleBank | None = None
        if self.open_set and styles is None and not (num_styles and getattr(model, "bank", None)):
            if min_agreement is not None or score not in (None, _PLAIN_SCORE):
                raise UsageError(
                    f"The score {self.score} needs restyled views, and there are no styles. Give "
                    "your own images as styles (--styles)."
                )
            self.num_styles, self.score, self.threshold = 0, _PLAIN_SCORE, threshold or 0.0
            return

        stylizer = stylizer or getattr(model, "stylizer", None) or shipped.DEFAULT_STYLIZER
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
        yield from self.judge(files, self.batch_size_for(len(files)))

    def batch_size_for(self, count: int) -> int:
        """How many of `count` images go into each call."""
        restyled = self.num_styles or count == 1
        return self.batch_size or (default_batch_size(count) if restyled else plain_batch_size())

    def judge(
        self,
        files: Sequence[ImageFile],
        batch_size: int,
        change: Callable[..., Images] | None = None,
    ) -> Iterator[Prediction]:
        """As `predict`, for our own jobs. `change` alters the pixels first, under `parallel`."""
        mesh = batch_mesh(batch_size)
        model, stylizer, bank = replicate((self.model, self.stylizer, self.bank), mesh)

        def on_device(images: Images, mesh: Mesh | None = None) -> Judged:
            if bank is None:
                votes = over_images(plain_votes, model, images, mesh)
            else:
                votes = smooth(
                    model, stylizer, bank, images, self._key, self.num_styles,
                    style_strength=self.style_strength, mesh=mesh,
                )  # fmt: skip
            answers = {x: answer(votes, x) for x in (SCORES if bank else [_PLAIN_SCORE])}
            return votes, decide_by(votes, self.score, self.threshold), answers

        spread = parallel(on_device, batch_size)

        def judge_batch(batch: Sequence[ImageFile], pixels: np.ndarray) -> Iterator[Prediction]:
            changed = parallel(change, batch_size)(pixels) if change else pixels
            try:
                results = spread(changed)
            except Exception as error:  # A user's model can raise anything.
                reason = _model_fault(model, error)
                yield from (failure(path, reason) for path in batch)
            else:
                for i, path in enumerate(batch):
                    own = jax.tree.map(lambda x, i=i: x[i], results)
                    yield describe(path, own, self.class_names, self.score)

        for row in map_images(judge_batch, files, self.preprocessing, batch_size):
            yield failure(row.path, row.reason) if isinstance(row, ImageError) else row


def resolve_rule(
    min_agreement: float | None, score: str | None, threshold: float | None
) -> tuple[str, float]:
    """The score and threshold that these options of `Gate` come to."""
    if min_agreement is not None:
        if score is not None or threshold is not None:
            raise UsageError(
                "min_agreement (--min-agreement) is the score agreement with that threshold. "
                "Give it alone, or give score and threshold."
            )
        check_share("min_agreement", min_agreement)
        return "agreement", min_agreement
    score = shipped.DEFAULT_SCORE if score is None else score
    threshold = shipped.DEFAULT_THRESHOLD if threshold is None else threshold
    check_score(score)
    check_share("threshold", threshold)
    return score, threshold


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
    if own and isinstance(model, Classifier) and model.open_set and names[-1] != own[-1]:
        raise UsageError(f"The last class of an open-set model must keep the name {own[-1]}.")
    if len(set(names)) < len(names):
        repeated = next(name for i, name in enumerate(names) if name in names[:i])
        raise UsageError(f"Two classes are named {repeated!r}. Give each its own name.")
    return names
