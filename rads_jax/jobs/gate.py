"""TT-NSS over files: the one path from a picture on disk to a decision."""

import dataclasses
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from rads_jax.data.folders import find_images
from rads_jax.errors import UsageError
from rads_jax.jobs.gate_models import Resizing, open_subject
from rads_jax.jobs.judging import judge
from rads_jax.jobs.predictions import Prediction
from rads_jax.jobs.rules import DEFAULT_RULE, Rule, resolve_rule
from rads_jax.jobs.styles import resolve_styles, restyling_record
from rads_jax.models.classifier import Classifier, Preprocessing
from rads_jax.runtime import shipped
from rads_jax.runtime.devices import PrecisionChoice, seeded_key
from rads_jax.runtime.files import PathLike
from rads_jax.runtime.foreign import Normalize
from rads_jax.runtime.model_files import imagenet_class_names
from rads_jax.runtime.parallel import (
    check_batch_size,
    default_batch_size,
    plain_batch_size,
    rounds_batch_size,
)
from rads_jax.runtime.policy_files import Policy, load_policy
from rads_jax.runtime.progress import Progress, silent
from rads_jax.runtime.style_files import load_stylizer
from rads_jax.smoothing.scores import SCORES
from rads_jax.style.bank import StyleBank
from rads_jax.style.stylizer import Stylizer
from rads_jax.style.views import check_share

_DEFAULTS = {"num_styles": 10, "style_strength": 1.0, "seed": 0, "precision": "auto"}


class Gate:
    """A classifier that accepts or abstains on each picture, by what its restyled views say.

    Args:
        model: A name or file as for `load_model`, an ONNX file, or `module:attribute`. Or else a
            loaded model, a PyTorch module, a Flax `(module, variables)`, or a JAX or NumPy function
            of float images `[batch, height, width, 3]`. It gives logits, probabilities or labels.
        styles: A bank, a bank file, or images like those that the model was trained on. By
            default, the model's own bank, or the shipped photographs for ImageNet models. An
            open-set model with none is run plainly, and by default never abstains.
        policy: From `calibrate`, or its file. It sets the score and the threshold, and supplies
            the options below that are not given. Any other model, styles or options are refused.
        stylizer: A name or file as for `load_stylizer`, or a loaded stylizer. By default, the
            model's own or else the shipped one.
        num_styles: Votes for each image; 10 by default. With 0, an open-set model is run plainly.
        score: One of `SCORES`, which picks the class and says how sure it is.
        threshold: The least score to accept. The default is not calibrated.
        min_agreement: In place of those two, Algorithm 1: the share of the votes to accept.
        early_exit: Under Algorithm 1, stops restyling an image once its decision and label stand.
        style_strength: From 0, which keeps the image's own style, to 1, the default.
        seed: With an image's pixels, fixes its styles; 0 by default.
        class_names: One for each logit, or a file of them. A foreign model's default is numbers.
        preprocessing: How files are resized, in place of the model's own, or changes to that such
            as `{"size": 128}`. A foreign model's default is the whole picture at 224x224.
        normalize: Applied after restyling, for a foreign model that does not normalise for itself:
            `imagenet`, or `(means, deviations)` of pixels in [0, 1]. The default is `none`.
        precision: For what is loaded here. `auto`, the default, is bfloat16 where the hardware
            has it.
        batch_size: Images in each XLA call. By default it suits the hardware.
        progress: Told of the progress in measuring `styles`.
    """

    def __init__(
        self,
        model: Any = shipped.DEFAULT_MODEL,
        styles: StyleBank | PathLike | None = None,
        *,
        policy: Policy | PathLike | None = None,
        stylizer: Stylizer | PathLike | None = None,
        num_styles: int | None = None,
        score: str | None = None,
        threshold: float | None = None,
        min_agreement: float | None = None,
        early_exit: bool = False,
        style_strength: float | None = None,
        seed: int | None = None,
        class_names: Sequence[str] | PathLike | None = None,
        preprocessing: Resizing | None = None,
        normalize: Normalize | None = None,
        precision: PrecisionChoice | None = None,
        batch_size: int | None = None,
        progress: Progress = silent,
    ) -> None:
        self.policy = None if policy is None else load_policy(policy)
        resolve_rule(min_agreement, score, threshold, self.policy)  # Before anything slow.
        given = _filled(
            self.policy, num_styles=num_styles, style_strength=style_strength, seed=seed,
            precision=precision, class_names=class_names, preprocessing=preprocessing,
            normalize=normalize,
        )  # fmt: skip
        self.num_styles, self.style_strength, self.seed, precision = (
            given.pop(x) for x in _DEFAULTS
        )
        self.batch_size, self.early_exit = batch_size, early_exit
        check_share("style_strength", self.style_strength)
        check_batch_size(batch_size)
        seeded_key(self.seed)

        self._subject = subject = open_subject(model, **given, precision=precision)
        self.model, self.class_names = subject.model, subject.class_names
        self.preprocessing = subject.preprocessing
        self.open_set = getattr(self.model, "open_set", False)
        self.on_host = getattr(self.model, "on_host", False)
        self.labels_only = getattr(self.model, "output", "") == "labels"
        has_styles = styles is not None or (self.num_styles and getattr(self.model, "bank", None))
        plain = self.open_set and not has_styles
        self.num_styles = 0 if plain else self.num_styles

        self.scores, default = _scores(plain, self.labels_only)
        self.rule = resolve_rule(min_agreement, score, threshold, self.policy, default)
        self.score, self.threshold = self.rule
        self._check_rule(plain)
        self.scores = ("agreement",) if early_exit else self.scores

        self.stylizer: Stylizer | None = None
        self.bank: StyleBank | None = None
        if not plain:
            stylizer = stylizer or getattr(self.model, "stylizer", None) or shipped.DEFAULT_STYLIZER
            if not isinstance(stylizer, Stylizer):
                stylizer = load_stylizer(stylizer, precision=precision)
            if styles is None and self.policy and not isinstance(self.model, Classifier):
                raise UsageError("Give the styles (--styles) that the policy was calibrated with.")
            styles = _own_styles(self.model) if styles is None else styles
            self.stylizer = stylizer
            self.bank = resolve_styles(styles, stylizer, self.preprocessing.size, progress)
            self.bank.check_count(self.num_styles)
        if self.policy:
            self.policy.check(self.policy_parts()["settings"])

    def predict(self, paths: PathLike | Iterable[PathLike]) -> Iterator[Prediction]:
        """One `Prediction` for each file, or each image in a folder, in order, as they finish."""
        if isinstance(paths, str | os.PathLike):
            files = find_images(paths).paths
        else:
            files = [Path(path) for path in paths]
        yield from judge(self, files, self.batch_size_for(len(files)))

    @property
    def unknown(self) -> str | None:
        """An open-set model's last class."""
        return self.class_names[-1] if self.open_set else None

    @property
    def in_rounds(self) -> bool:
        """Whether votes are taken a batch of views at a time, and not in one compiled call."""
        return self.on_host or self.early_exit

    def batch_size_for(self, count: int) -> int:
        """How many of `count` images go into each call."""
        if self.batch_size or count == 1:
            return self.batch_size or 1
        if self.in_rounds:
            return rounds_batch_size()
        return default_batch_size(count) if self.num_styles else plain_batch_size()

    def record(self) -> dict[str, Any]:
        """Every setting that decides an image's votes."""
        record = {"model": self._subject.record()}
        if self.stylizer is None or self.bank is None:
            return record | {"num_styles": 0, "seed": self.seed, "precision": self._precision()}
        return record | restyling_record(
            self.stylizer, self.bank, self.num_styles, self.style_strength, self.seed
        )

    def policy_parts(self) -> dict[str, Any]:
        """The `settings` and `options` of a policy for this gate."""
        record = self.record()
        options = {key: record[key] for key in _DEFAULTS if key in record} | self._subject.stated
        if record["precision"] != self._precision(record["precision"]):
            record["model_precision"] = self._precision()
        return {"settings": record, "options": options}

    def _precision(self, otherwise: str = "") -> str:
        return self.model.network.precision if isinstance(self.model, Classifier) else otherwise

    def _check_rule(self, plain: bool) -> None:
        if self.score not in self.scores and plain:
            raise UsageError(
                f"The score {self.score} needs restyled views, and there are no styles. Give "
                "your own images as styles (--styles)."
            )
        if self.score not in self.scores:
            raise UsageError(
                f"The score {self.score} needs probabilities, and the model gives labels only. "
                "Use min_agreement (--min-agreement)."
            )
        if self.early_exit and self.score != "agreement":
            raise UsageError(
                f"early_exit (--early-exit) is for Algorithm 1, and the score is {self.score}. "
                "Give min_agreement (--min-agreement), or a policy made with --score agreement."
            )


def _filled(policy: Policy | None, **given: Any) -> dict[str, Any]:
    """The `given` options, with the policy's or else the default for each that is `None`."""
    known: dict[str, Any] = _DEFAULTS | (policy.options if policy else {})
    filled = {key: known.get(key) if x is None else x for key, x in given.items()}
    if isinstance(changes := given["preprocessing"], Preprocessing):
        changes = dataclasses.asdict(changes)
    return filled | {"preprocessing": {**known.get("preprocessing", {}), **(changes or {})}}


def _scores(plain: bool, labels_only: bool) -> tuple[tuple[str, ...], Rule]:
    """Those that apply, and the default rule."""
    if plain:
        return ("confidence",), Rule("confidence", 0.0)
    if labels_only:
        return ("agreement",), DEFAULT_RULE._replace(score="agreement")
    return SCORES, DEFAULT_RULE


def _own_styles(model: Any) -> StyleBank | str:
    if isinstance(model, Classifier) and model.bank is not None:
        return model.bank
    if isinstance(model, Classifier) and model.class_names == imagenet_class_names():
        return shipped.DEFAULT_BANK
    raise UsageError(
        "This model carries no styles. Give its training images as styles (--styles), or "
        f"{shipped.DEFAULT_BANK} if it was trained on everyday photographs."
    )
