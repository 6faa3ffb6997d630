"""The pure steps, against formulas written out in NumPy and on seeded clusters."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rads_jax import openset
from rads_jax.models.inheritable import merge_negatives
from rads_jax.openset.fitting import head_loss

KEY, KNOWN = jax.random.key(0), 4

pytestmark = pytest.mark.usefixtures("standard_promotion")


def clusters(classes, count=30, seed=0, shift=0.0):
    """Features of the given `classes`. From `KNOWN` up, they are labelled as unknown."""
    centres = np.random.default_rng(7).normal(size=(13, 256))
    labels = np.repeat(classes, count)
    noise = np.random.default_rng(seed).normal(0, 0.7, (len(labels), 256))
    features = 1 + centres[labels] + noise + shift * centres[12]
    return features.astype(np.float32), labels.clip(max=KNOWN).astype(np.int32)


@pytest.fixture(scope="module")
def source():
    return openset.class_prototypes(*clusters(range(KNOWN)), KNOWN)


def test_a_negative_is_one_row_with_its_strongest_entries_from_another_class():
    rng = np.random.default_rng(0)
    features, labels = rng.normal(size=(9, 20)).astype("f"), np.array([2, 0, 0, 1, 0, 2, 0, 0, 1])
    spliced = {
        np.where(abs(a) >= np.sort(abs(a))[-3], b, a).tobytes()
        for a, own in zip(features, labels, strict=True)
        for b in features[labels != own]
    }
    negatives = np.asarray(openset.make_negatives(KEY, features, labels, 2000))
    assert {row.tobytes() for row in negatives} == spliced
    assert np.asarray(openset.splice(features[:1], features[1:2])).tobytes() in spliced


@pytest.mark.parametrize("seed", range(3))
def test_kmeans_ends_at_the_means_of_the_points_that_count(seed):
    points, labels = clusters(range(5), seed=seed)
    where = labels < 3
    centres, nearest = openset.kmeans(jax.random.key(seed), points, 6, where=where, count=3)
    assert set(nearest.tolist()) == {0, 1, 2}
    for index in range(3):
        members = points[where & (np.asarray(nearest) == index)]
        np.testing.assert_allclose(centres[index], members.mean(0), atol=1e-5)
    assert np.isfinite(openset.kmeans(KEY, np.ones((2, 3), "f"), 5)[0]).all()


@pytest.mark.parametrize("scale", [1, 200])
def test_the_losses_are_the_papers_and_stay_finite(scale):
    rng = np.random.default_rng(scale)
    logits, w = scale * rng.normal(size=(8, 7)), rng.uniform(size=8)
    p = np.exp(logits - logits.max(-1, keepdims=True)).astype(np.longdouble)
    p = (p / p.sum(-1, keepdims=True)).clip(1e-300)
    shared, negative = p[:, :3], p[:, 3:]
    s, rest = shared.sum(-1), negative.sum(-1)

    def entropy(part):
        part = part / part.sum(-1, keepdims=True)
        return -(part * np.log(part)).sum(-1)

    ours = jnp.asarray(logits, "f"), 3, jnp.asarray(w, "f")
    for value, wanted in (
        (openset.separation_loss(*ours), -w * np.log(s) - (1 - w) * np.log(rest)),
        (openset.entropy_loss(*ours), w * entropy(shared) + (1 - w) * entropy(negative)),
        (openset.known_confidence(*ours[:2]), shared.max(-1)),
        (openset.inheritability(*ours[:2], 0.8), shared.max(-1).mean() / 0.8),
    ):  # fmt: skip
        np.testing.assert_allclose(value, wanted.astype(float), rtol=1e-4, atol=1e-4)
    merged = merge_negatives(ours[0], 3).argmax(-1)
    np.testing.assert_array_equal(merged, logits.argmax(-1).clip(max=3))


def test_scores_count_each_class_once_and_leave_the_undefined_so():
    def scores(predicted, labels):
        found = openset.open_set_scores(np.array(predicted), np.array(labels), 3)
        return np.array([found.os, found.os_star, found.unk, found.hos])

    np.testing.assert_allclose(
        scores([0, 0, 0, 3, 0, 3, 3, 1], [0, 0, 0, 0, 1, 3, 3, 3]),
        [(3 / 4 + 2 / 3) / 3, 3 / 8, 2 / 3, 0.48],
        rtol=1e-6,
    )
    np.testing.assert_equal(scores([0, 3], [0, 0]), [0.5, 0.5, np.nan, np.nan])
    np.testing.assert_equal(scores([0, 3], [3, 3]), [0.5, np.nan, 0.5, np.nan])
    np.testing.assert_equal(scores([3, 0], [0, 3]), [0, 0, 0, 0])


def test_the_graph_is_exact_in_chunks_and_smoothing_only_averages(monkeypatch):
    monkeypatch.setattr("rads_jax.openset.neighbours._ROWS_AT_ONCE", 16)
    points = clusters(range(3), 13)[0]
    points /= np.linalg.norm(points, axis=-1, keepdims=True)
    graph = openset.neighbour_graph(points, 4)
    np.testing.assert_array_equal(graph.neighbours, np.argsort(-points @ points.T)[:, 1:5])
    values = jnp.asarray(np.c_[np.ones(39), np.arange(39) % 2], "f")
    smoothed = np.asarray(graph.smooth(values))
    np.testing.assert_allclose(smoothed[:, 0], 1, rtol=1e-5)
    assert 0 < smoothed[:, 1].min() < smoothed[:, 1].max() < 1


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "classes",
    [range(8), [0, 1, 2, 3] * 2, range(4, 12), [2] * 8, [0, 0, 0, 0, 0, 0, 1, 9]],
    ids=["both", "no unknown", "only unknown", "one class", "uneven"],
)
def test_a_shifted_target_is_labelled_and_never_forced_into_two(source, classes, seed):
    features, labels = clusters(classes, seed=seed + 1, shift=0.8)
    found = openset.label_target(jax.random.key(seed), source, features)
    assert np.mean(np.asarray(found) == labels) >= 0.95


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("classes", [range(8), [0, 1, 2, 3] * 2, range(4, 12)], ids=str)
def test_a_far_target_keeps_its_classes(source, classes, seed):
    features, labels = clusters(classes, seed=seed + 1, shift=3)
    found = openset.label_target(jax.random.key(seed), source, features)
    assert np.mean(np.asarray(found) == labels) >= 0.9


@pytest.mark.parametrize("unknown", range(4, 12))
def test_one_unknown_object_stays_unknown_whatever_little_it_shares_with_a_class(source, unknown):
    features, _ = clusters([unknown] * 8, seed=1)
    narrow = 0.9 * features.mean(0) + 0.1 * features + 0.1 * np.asarray(source.features[0])
    assert (np.asarray(openset.label_target(KEY, source, narrow)) == KNOWN).all()


def test_the_papers_vendor_and_client_learn_what_they_should():
    features, labels = clusters(range(KNOWN))
    head, schedule = openset.InheritableHead(KNOWN, 8, (32,)), openset.Schedule(150, 32, 3e-3)
    negatives = openset.make_negatives(KEY, features, labels, 500, 0.3)
    objective = openset.WithNegatives(
        labels, KNOWN, negatives, openset.kmeans(KEY, negatives, 8)[1]
    )
    vendor, _ = openset.fit_head(
        KEY, head, head.init(KEY, features), objective, features[None], schedule
    )
    assert np.mean(head.apply(vendor, features).argmax(-1) == labels) > 0.95
    assert np.mean(head.apply(vendor, negatives).argmax(-1) == KNOWN) > 0.9

    target, truth = clusters(range(8), seed=1, shift=0.3)
    logits = head.apply(vendor, target, method="joint")
    objective = openset.InheritAndTune.of(logits, KNOWN)
    assert len(objective.trusted) == 36
    np.testing.assert_array_equal(objective.labels[objective.trusted], truth[objective.trusted])
    client, losses = openset.fit_head(KEY, head, vendor, objective, target[None], schedule)
    assert losses[-20:].mean() < losses[:20].mean()
    np.testing.assert_equal(*jax.device_get([x["params"]["classes"] for x in (vendor, client)]))

    untrusting, rows = openset.InheritAndTune.of(logits, KNOWN, share=0), jnp.arange(8)
    assert jnp.isfinite(head_loss(head, vendor, untrusting, target[:8], rows, KEY)[0])


def test_our_client_learns_the_unknowns_and_keeps_the_classes_that_it_never_saw(source):
    head, variables = openset.InheritableHead(KNOWN, 8, ()), openset.cosine_head(KEY, source, 8)
    target, labels = clusters([0, 4, 5], shift=0.5)
    objective = openset.FollowLabels(labels, KNOWN, source.features)
    schedule = openset.Schedule(200, 32, 3e-3)
    client, _ = openset.fit_head(KEY, head, variables, objective, target[None], schedule)
    later, truth = clusters(range(6), seed=5, shift=0.5)
    assert np.mean(head.apply(client, later).argmax(-1) == truth) > 0.95
