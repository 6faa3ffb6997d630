"""Inheritable models (Kundu et al., CVPR 2020), as pure functions over pooled features."""

from rads_jax.metrics.open_set import OpenSetScores, open_set_scores
from rads_jax.models.inheritable import InheritableHead
from rads_jax.openset.clusters import kmeans
from rads_jax.openset.fitting import Schedule, fit_head
from rads_jax.openset.losses import (
    entropy_loss,
    inheritability,
    known_confidence,
    separation_loss,
)
from rads_jax.openset.neighbours import Graph, neighbour_graph
from rads_jax.openset.objectives import (
    FollowLabels,
    InheritAndTune,
    Objective,
    Pretraining,
    WithNegatives,
)
from rads_jax.openset.prototypes import (
    Labelling,
    Prototypes,
    class_prototypes,
    cosine_head,
    label_target,
)
from rads_jax.openset.splicing import make_negatives, splice

__all__ = [
    "FollowLabels",
    "Graph",
    "InheritAndTune",
    "InheritableHead",
    "Labelling",
    "Objective",
    "OpenSetScores",
    "Pretraining",
    "Prototypes",
    "Schedule",
    "WithNegatives",
    "class_prototypes",
    "cosine_head",
    "entropy_loss",
    "fit_head",
    "inheritability",
    "kmeans",
    "known_confidence",
    "label_target",
    "make_negatives",
    "neighbour_graph",
    "open_set_scores",
    "separation_loss",
    "splice",
]
