import itertools

import jax
import numpy as np
import pytest

import rads_jax as rads
from rads_jax.smoothing.early_exit import settled


@pytest.mark.parametrize("total", [1, 2, 7, 10])
def test_votes_are_settled_exactly_when_every_ending_gives_one_result(total):
    counts = np.array([x for x in itertools.product(range(total + 1), repeat=3) if sum(x) <= total])
    full = np.int32(counts[counts.sum(-1) == total])
    styles, flags = np.zeros((len(full), total), np.int32), np.ones(len(full), bool)
    for bar in (0, 0.3, 0.5, 0.6, 0.7, 1):
        results = []
        for favourite in np.eye(3, dtype=np.float32):  # Ties can be broken either way.
            tied = np.broadcast_to(favourite, full.shape)
            votes = rads.Votes(full, styles, styles, tied, tied, flags, ~flags)
            decision = jax.device_get(rads.decide(votes, bar))
            results.append(10 * decision.outcome + decision.label)
        for cast, stops in zip(counts, settled(counts, total, bar), strict=True):
            endings = np.array(results)[:, (full >= cast).all(-1)]
            assert stops == (cast.sum() == total or len(np.unique(endings)) == 1), (cast, bar)
