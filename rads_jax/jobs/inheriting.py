"""What the vendor's and the client's jobs share: a way to learn."""

import dataclasses
import zlib
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np
from ml_collections import ConfigDict

from rads_jax.data.images import ImageFile
from rads_jax.errors import RadsError
from rads_jax.jobs.features import FeatureStore
from rads_jax.models.classifier import Classifier
from rads_jax.openset import Objective, Schedule, fit_head
from rads_jax.runtime.progress import Progress


@dataclasses.dataclass(frozen=True)
class Trainer:
    """Minimises objectives over one party's images.

    Attributes:
        config: The whole recipe.
        party: `vendor` or `client`: which of its sections applies.
        files: The images, as objectives number them.
        store: Gives their features.
        workdir: For checkpoints, which only a backbone that learns needs.
        progress: Told of its steps.
    """

    config: ConfigDict
    party: str
    files: Sequence[ImageFile]
    store: FeatureStore
    workdir: Path
    progress: Progress

    def key(self, purpose: str) -> jax.Array:
        """The key for one random choice."""
        return jax.random.fold_in(jax.random.key(self.config.seed), zlib.crc32(purpose.encode()))

    def features(self, model: Classifier) -> np.ndarray:
        """`[views, images, features]`."""
        return self.store(model, self.files, self.config[self.party].views)

    def fit(self, model: Classifier, objective: Objective, steps: int) -> Classifier:
        """`model` after `steps` on `objective`."""
        own, name = self.config[self.party], type(objective).__name__
        schedule = Schedule(steps, own.batch_size, own.learning_rate)
        if own.backbone_rate:
            from rads_jax.jobs.train_backbone import fit_network  # Orbax and grain import slowly.

            return fit_network(self, model, objective, schedule)
        variables, losses = fit_head(
            self.key(name), model.head, model.head_variables, objective, self.features(model),
            schedule,
        )  # fmt: skip
        if not all(np.isfinite(x).all() for x in jax.tree.leaves((variables, losses))):
            raise RadsError(f"The loss is not finite. Lower --config.{self.party}.learning_rate.")
        return model.with_head(variables)
