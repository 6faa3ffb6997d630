import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rads_jax as rads
from rads_jax.models.huang import HuangDecoder
from tests import tiny

KEY = jax.random.key(0)
QUICK = tiny.brightest_channel


def assert_same(found, expected):
    for name in ("counts", "styles", "view_labels", "valid", "blank"):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))
    for name in ("mean_probabilities", "plain_probabilities"):
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), atol=1e-4)


def rows(votes, index):
    return jax.tree.map(lambda x: np.asarray(x)[index], votes)


@pytest.fixture(scope="module")
def expected(stylizer, bank):
    votes = rads.smooth(QUICK, stylizer, bank, tiny.images(8), KEY, 5)
    assert (np.count_nonzero(votes.counts, axis=1) > 1).any(), "styles must matter to this model"
    return votes


@pytest.mark.parametrize("spread", [False, True])
def test_it_is_the_paper_s_algorithm(spread):
    """Algorithm 1 line by line, with Eq. 1 in NumPy, from the style images themselves."""
    stylizer = tiny.stylizer(decoder=HuangDecoder(width=4))
    images, style_images, n, alpha = tiny.images(5), tiny.images(9, seed=1), 7, 0.7
    # A random decoder's views are all alike. Centring the model on them makes the votes differ.
    stylizer.variables["params"]["conv8"]["bias"] += 0.5
    views = rads.stylize(stylizer, images, rads.style_bank(stylizer, style_images))
    model = tiny.classifier(np.concatenate(views))
    smooth = rads.parallel(rads.smooth) if spread else rads.smooth
    votes = smooth(model, stylizer, rads.style_bank(stylizer, style_images), images, KEY, n)
    decision = rads.decide(votes, alpha)

    encode, decode = jax.jit(stylizer.encoder.network.apply), jax.jit(stylizer.decoder.apply)

    def g(x):
        return np.asarray(encode(stylizer.encoder.variables, x[None] / np.float32(255))[-1])

    def sigma(features):
        return np.sqrt(features.var((1, 2), keepdims=True) + 1e-5)

    def mu(features):
        return features.mean((1, 2), keepdims=True)

    for i, x in enumerate(images):
        class_counts, probabilities = np.zeros(3, int), []
        for x_s in style_images[np.asarray(votes.styles[i])]:
            t = sigma(g(x_s)) * (g(x) - mu(g(x))) / sigma(g(x)) + mu(g(x_s))
            logits = model(decode(stylizer.variables, t).clip(0, 1))[0]
            class_counts[logits.argmax()] += 1
            probabilities.append(jax.nn.softmax(logits))
        np.testing.assert_array_equal(votes.counts[i], class_counts)
        np.testing.assert_allclose(
            votes.mean_probabilities[i], np.mean(probabilities, 0), atol=1e-3
        )
        abstains = class_counts.max() / n < alpha
        assert decision.outcome[i] == (rads.Outcome.ABSTAIN if abstains else rads.Outcome.ACCEPT)
        assert class_counts[decision.label[i]] == class_counts.max()
    np.testing.assert_allclose(votes.plain_probabilities, jax.nn.softmax(model(images)), atol=1e-4)
    assert len(np.unique(votes.counts, axis=0)) > 1


def test_the_votes_are_those_of_the_views(stylizer, bank, expected):
    views = np.asarray(rads.stylize(stylizer, tiny.images(8), bank))
    for i, styles in enumerate(np.asarray(expected.styles)):
        assert expected.view_labels[i].tolist() == QUICK(views[i, styles]).argmax(-1).tolist()


def test_an_image_s_votes_ignore_its_company_and_type(stylizer, bank, expected):
    order = np.array([5, 2, 7])
    floats = tiny.images(8)[order] / np.float32(255)
    assert_same(rads.smooth(QUICK, stylizer, bank, floats, KEY, 5), rows(expected, order))


def test_chunks_change_nothing(stylizer, bank, expected):
    assert_same(rads.smooth(QUICK, stylizer, bank, tiny.images(8), KEY, 5, chunk_size=4), expected)


def test_an_accelerator_s_batching_changes_nothing(stylizer, bank, expected, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    votes = rads.smooth(lambda x: QUICK(x), stylizer, bank, tiny.images(8), KEY, 5, chunk_size=20)
    assert_same(votes, expected)


@pytest.mark.parametrize(("count", "batch_size"), [(1, None), (3, None), (8, None), (7, 5), (2, 1)])
def test_four_devices_give_what_one_does(stylizer, bank, expected, count, batch_size):
    smooth = rads.parallel(rads.smooth, batch_size)
    votes = smooth(QUICK, stylizer, bank, images=tiny.images(8)[:count], key=KEY, num_styles=5)
    assert_same(votes, rows(expected, slice(count)))


@pytest.mark.parametrize(("count", "views_on_each"), [(4, 1 + 8), (1, 1 + 2)])
def test_the_work_is_really_divided(stylizer, bank, count, views_on_each):
    seen = []

    def counting(views):
        jax.debug.callback(lambda x: seen.append(len(x)), views)
        return QUICK(views)

    rads.parallel(rads.smooth)(counting, stylizer, bank, tiny.images(count), KEY, 8)
    jax.effects_barrier()
    assert seen == [views_on_each] * jax.local_device_count()


def test_a_function_s_annotations_are_not_evaluated():
    def doubled(images: OnlyForTypeCheckers, mesh):  # noqa: F821
        return 2 * images

    images = np.full((3, 32, 32, 3), 0.25, np.float32)
    np.testing.assert_array_equal(rads.parallel(doubled)(images), 2 * images)


def test_no_number_of_images_recompiles(stylizer, bank, compilations):
    smooth, images = rads.parallel(rads.smooth), tiny.images(33)
    for count in (1, 2):
        smooth(lambda x: x[:, 0, 0], stylizer, bank, images[:count], KEY, 5)
        smooth(QUICK, stylizer, bank, images[:count], KEY, 5)
    assert compilations
    compilations.clear()
    for count in (1, 31, 32, 33):
        votes = smooth(QUICK, stylizer, bank, images[:count], KEY, 5)
        assert votes.counts.sum(-1).tolist() == [5] * count
    assert not compilations


@pytest.mark.parametrize("transform", [jax.vmap, jax.pmap])
def test_under_a_user_s_map(stylizer, bank, expected, transform):
    devices = jax.local_device_count()
    batches = tiny.images(8).reshape(devices, -1, tiny.SIZE, tiny.SIZE, 3)
    votes = transform(lambda x: rads.smooth(QUICK, stylizer, bank, x, KEY, 5))(batches)
    assert_same(jax.tree.map(lambda x: np.concatenate(np.asarray(x)), votes), expected)
    np.testing.assert_array_equal(np.ravel(rads.decide(votes).label), rads.decide(expected).label)


def test_under_a_user_s_jit_it_is_one_call(model, stylizer, bank):
    arguments = model, stylizer, bank, tiny.images(2), jax.random.PRNGKey(0)
    smooth = jax.jit(rads.smooth, static_argnames="num_styles")
    assert_same(smooth(*arguments, num_styles=5), rads.smooth(*arguments, num_styles=5))
    assert [e.primitive.name for e in jax.make_jaxpr(rads.smooth)(*arguments).eqns] == ["jit"]


def test_under_a_user_s_grad(stylizer, bank):
    def probability(scale):
        model = jax.tree_util.Partial(lambda s, x: s * x.mean((1, 2)), scale)
        return rads.smooth(model, stylizer, bank, tiny.images(1), KEY, 2).mean_probabilities[0, 0]

    slope = (probability(5.1) - probability(4.9)) / 0.2
    assert float(jax.grad(probability)(5.0)) == pytest.approx(float(slope), rel=1e-2)


def test_compiled_code_marks_bad_images_and_spares_the_rest(stylizer, bank, expected):
    images = tiny.images(8)[:4] / np.float32(255)
    images[0, 0, 0, 0], images[1], images[2] = np.nan, images[1] * 255, 0.4
    votes = jax.jit(lambda x: rads.smooth(QUICK, stylizer, bank, x, KEY, 5))(images)
    outcomes = [rads.Outcome(o).name for o in rads.decide(votes, 0.0).outcome.tolist()]
    assert outcomes == ["ERROR", "ERROR", "ABSTAIN", "ACCEPT"]
    assert not votes.counts[:2].any()
    assert np.isfinite(votes.mean_probabilities[2]).all()
    assert_same(rows(votes, 3), rows(expected, 3))


def test_nan_from_the_model_or_the_stylizer_is_an_error(stylizer, bank):
    broken = stylizer.replace(variables=jax.tree.map(lambda x: x * jnp.nan, stylizer.variables))
    for model, restyler in [
        (lambda x: QUICK(x).at[-1, 1].set(jnp.nan), stylizer),
        (lambda x: QUICK(x).at[-1].set(-jnp.inf), stylizer),
        (lambda x: jnp.nan_to_num(QUICK(x)), broken),
    ]:
        votes = rads.smooth(model, restyler, bank, tiny.images(1), KEY, 2)
        assert rads.decide(votes, 0.0).outcome.tolist() == [rads.Outcome.ERROR]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": lambda x: x.mean((1, 2, 3))}, "logits of shape"),
        ({"model": lambda x: x.mean((1, 2))[:, :1]}, "two classes"),
        ({"num_styles": 13}, "only 12"),
        ({"num_styles": 0}, "from 1 up"),
        ({"style_strength": 1.5}, "from 0 to 1"),
        ({"key": 0}, "JAX key"),
    ],
)
def test_wrong_arguments_are_named(stylizer, bank, change, message):
    arguments = {"model": QUICK, "stylizer": stylizer, "bank": bank, "key": KEY} | change
    with pytest.raises(rads.UsageError, match=message):
        rads.smooth(images=tiny.images(1), **arguments)
