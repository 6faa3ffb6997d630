"""Each loss against values worked out from its paper's description, in NumPy or step by step."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax.traverse_util import flatten_dict
from scipy.special import log_softmax, softmax
from scipy.stats import entropy

import rads_jax as rads
from rads_jax.methods.fine_tuning import FineTuning
from tests import tiny

KEY = jax.random.key(3)
LABELS = np.array([0, 1, 2, 0, 1, 2, 0, 1, 2, 0], np.int32)


@pytest.fixture(scope="module")
def batch(stylizer, bank):
    images = jnp.asarray(tiny.images(10, seed=5, size=16) / np.float32(255))
    labels = jnp.asarray(LABELS)
    return rads.Batch(images, labels, 0 * labels, jnp.float32(0), stylizer, bank)


@dataclasses.dataclass
class Toy:
    """A network small enough to follow in NumPy, with a `Learner`'s parts and names."""

    params: dict
    extra: dict | None = None

    def early(self, images):
        stem = self.params["stem"]
        maps = images[:, ::4, ::4] @ stem["conv"]["kernel"]
        return maps * stem["norm"]["scale"][None, None, None]

    def late(self, maps):
        return abs(maps @ self.params["stages_2"]["conv"]["kernel"])

    def classify(self, maps):
        return maps.mean((1, 2)) @ self.params["head"]["kernel"]

    def using(self, params):
        return Toy(params)

    def __call__(self, images):
        return self.classify(self.late(self.early(images)))


def toy_params(seed):
    def draw(*shape):
        return rng.normal(size=shape).astype(np.float32)

    rng = np.random.default_rng(seed)
    return {
        "stem": {"conv": {"kernel": draw(3, 4)}, "norm": {"scale": draw(4)}},
        "stages_2": {"conv": {"kernel": draw(4, 9)}},
        "head": {"kernel": draw(9, 3)},
    }


TOY = Toy(toy_params(0), rads.SagNet().init(toy_params(1), KEY))


def label_loss(logits):
    return -log_softmax(logits, -1)[np.arange(len(LABELS)), LABELS].mean()


def test_erm(batch):
    logits = TOY(np.asarray(batch.images))
    loss, scalars = rads.ERM().loss(TOY, batch, KEY)
    assert loss == pytest.approx(label_loss(logits), rel=1e-5)
    assert scalars["accuracy"] == pytest.approx(np.mean(logits.argmax(-1) == LABELS))


@pytest.mark.parametrize(("progress", "challenged"), [(0.49, 3), (0.5, 5)])
@pytest.mark.parametrize("by_position", [True, False])
def test_rsc(batch, by_position, progress, challenged):
    maps = TOY.late(TOY.early(np.asarray(batch.images)))
    muted, drops = maps.copy(), []
    for i, label in enumerate(LABELS):
        gradient = TOY.params["head"]["kernel"][:, label] / 16
        if by_position:
            muted[i].reshape(16, 9)[np.argsort(maps[i] @ gradient, None)[-5:]] = 0
        else:
            muted[i][..., np.argsort(gradient)[-3:]] = 0
        before, after = (softmax(TOY.classify(x[i : i + 1])[0])[label] for x in (maps, muted))
        drops.append(before - after)
    most = np.argsort(drops)[-challenged:]
    maps[most] = muted[most]

    key = next(k for k in jax.random.split(KEY, 20) if jax.random.bernoulli(k) == by_position)
    loss, _ = rads.RSC().loss(TOY, dataclasses.replace(batch, progress=progress), key)
    assert loss == pytest.approx(label_loss(TOY.classify(maps)), rel=1e-5)


def test_rsc_with_no_share_is_erm(batch):
    assert rads.RSC(shares=(0, 0)).loss(TOY, batch, KEY) == rads.ERM().loss(TOY, batch, KEY)


def test_sagnet(batch):
    style_key, mix_key, content_key = jax.random.split(KEY, 3)
    a, b = (np.asarray(jax.random.permutation(key, 10)) for key in (style_key, content_key))
    share = np.asarray(jax.random.uniform(mix_key, (10, 1)))[..., None, None]
    maps = TOY.early(np.asarray(batch.images))
    mean, variance = maps.mean((1, 2), keepdims=True), maps.var((1, 2), keepdims=True) + 1e-5
    plain = (maps - mean) / np.sqrt(variance)
    mixed = plain * np.sqrt(share * variance + (1 - share) * variance[a])
    content = label_loss(TOY.classify(TOY.late(mixed + share * mean + (1 - share) * mean[a])))
    branch = Toy(TOY.extra)
    logits = branch.classify(branch.late(plain[b] * np.sqrt(variance) + mean))

    loss, _ = rads.SagNet().loss(TOY, batch, KEY)
    expected = content + label_loss(logits) - 0.1 * log_softmax(logits, -1).mean()
    assert loss == pytest.approx(expected, rel=1e-5)


def test_each_of_sagnet_s_terms_moves_only_its_own_parameters(batch):
    def gradient(term, **options):
        def value(params, extra):
            loss, terms = rads.SagNet(**options).loss(Toy(params, extra), batch, KEY)
            return terms.get(term, loss)

        own, branch = jax.jit(jax.grad(value, (0, 1)))(TOY.params, TOY.extra)
        flat = flatten_dict({"own": own, "branch": branch}, sep="/")
        return {name: np.asarray(x) for name, x in flat.items() if x.any()}

    assert {name.split("/")[0] for name in gradient("content")} == {"own"}
    assert {name.split("/")[0] for name in gradient("style")} == {"branch"}
    scale = "own/stem/norm/scale"
    free = gradient("adversarial", adversarial_clip=1e9)
    assert list(free) == [scale]
    # The weight comes first and the clip after it.
    added = gradient("all", adversarial_clip=0.01)[scale] - gradient("content")[scale]
    assert 0.1 * np.linalg.norm(free[scale]) > 0.01
    np.testing.assert_allclose(added, 0.01 * free[scale] / np.linalg.norm(free[scale]), atol=1e-5)


@pytest.mark.parametrize(
    ("base", "sharpness", "spread"),
    [(rads.ERM(), "entropy", 1), (rads.SagNet(), "cross_entropy", 5)],
)
def test_nss(batch, base, sharpness, spread):
    base_key, style_key = jax.random.split(KEY)
    styled = dataclasses.replace(batch, bank=batch.bank.spread(spread))
    views = np.asarray(jax.jit(lambda: styled.restyle(style_key, 4))())
    each = np.stack([softmax(TOY(views[:, i]), -1) for i in range(4)])
    mean = each.mean(0)
    restyled = np.mean([label_loss(np.log(p)) for p in each])
    divergence = np.mean([entropy(mean, p, axis=-1) for p in each])
    sharp = entropy(mean, axis=-1).mean() if sharpness == "entropy" else label_loss(np.log(mean))
    assert divergence > 1e-3

    nss = rads.NSS(base, consistency_weight=5, sharpness=sharpness, style_spread=spread)
    expected = base.loss(TOY, batch, base_key)[0] + restyled + 5 * divergence + 0.5 * sharp
    assert jax.jit(lambda: nss.loss(TOY, batch, KEY)[0])() == pytest.approx(
        float(expected), rel=1e-4
    )


def test_nss_s_gradient_passes_through_the_mean_and_survives_certainty():
    def total(logits):
        terms = rads.NSS().terms(logits, jnp.array([0, 1]))
        return terms["consistency"] + terms["sharpness"]

    logits, direction = np.random.default_rng(0).normal(size=(2, 2, 4, 3)).astype(np.float32)
    slope = (total(logits + 0.01 * direction) - total(logits - 0.01 * direction)) / 0.02
    assert (jax.grad(total)(logits) * direction).sum() == pytest.approx(float(slope), rel=0.01)
    assert np.isfinite(jax.grad(total)(1e4 * logits)).all()


def test_each_image_gets_its_own_different_styles_from_every_domain(batch, stylizer, bank):
    views = np.asarray(jax.jit(lambda: batch.restyle(KEY, 4))())
    every = np.asarray(rads.stylize(stylizer, batch.images, bank))
    errors = np.abs(views[:, :, None] - every[:, None]).max((3, 4, 5))
    assert errors.min(-1).max() < 1e-4
    chosen = errors.argmin(-1)
    assert all(len(set(row)) == 4 and (row < 6).sum() == 2 for row in chosen)
    assert len({tuple(row) for row in chosen}) > 5


@pytest.mark.parametrize(
    ("frozen_norm", "moved"), [(True, set()), (False, {"stages_2", "stages_3"})]
)
def test_what_is_frozen_stays(model, batch, frozen_norm, moved):
    tuning = FineTuning(rads.ERM(), frozen_stages=2, frozen_norm=frozen_norm)
    learnt, stats, rest = tuning.split(model, KEY)
    assert set(learnt["network"]) == {"stages_2", "stages_3", "head"}
    loss, (_, after) = jax.jit(lambda: tuning.loss(learnt, stats, rest, batch, KEY))()
    same = jax.tree.map(np.array_equal, stats, after)
    assert {part for part in stats if not jax.tree.all(same[part])} == moved
    assert (loss == pytest.approx(label_loss(model(batch.images)), rel=1e-4)) == frozen_norm


def test_freezing_never_turns_sagnet_s_adversary_off(model):
    learnt, _, _ = FineTuning(rads.NSS(rads.SagNet()), frozen_stages=2).split(model, KEY)
    assert set(learnt["network"]["stem"]) == {"norm"}
    assert set(learnt["method"]) == {"stages_2", "stages_3", "head"}
