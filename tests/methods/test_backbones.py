"""Training and TT-NSS on the networks that have no batch norm."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import rads_jax as rads
from rads_jax.methods.fine_tuning import FineTuning, with_new_head
from rads_jax.models.vgg import VGGBackbone
from rads_jax.models.vit import ViT
from rads_jax.runtime import container
from tests import tiny

KEY = jax.random.key(0)


@pytest.mark.usefixtures("standard_promotion")
@pytest.mark.parametrize(
    ("network", "method"),
    [(ViT(num_classes=0, width=12), rads.RSC()), (VGGBackbone(num_classes=0, width=2), rads.ERM())],
    ids=["vit", "vgg"],
)
@pytest.mark.slow
def test_a_backbone_gets_a_head_learns_is_saved_and_votes(
    network, method, stylizer, bank, tmp_path
):
    variables = tiny.random_variables(lambda key: network.init(key, tiny.EXAMPLE), seed=0)
    backbone = rads.Classifier(variables, network, (), rads.Preprocessing(tiny.SIZE))
    tuning, images = FineTuning(method, frozen_stages=3), tiny.images(4)
    learnt, stats, rest = tuning.split(with_new_head(backbone, ("a", "b")), KEY)
    labels = jnp.array([0, 0, 0, 1])
    batch = rads.Batch(jnp.asarray(images / 255), labels, 0 * labels, jnp.zeros(()), stylizer, bank)
    step = jax.jit(jax.value_and_grad(lambda x: tuning.loss(x, stats, rest, batch, KEY)[0]))
    before, grads = step(learnt)
    learnt = optax.tree.add_scale(learnt, -0.1 / optax.tree.norm(grads), grads)
    assert step(learnt)[0] < before

    model = tuning.join(learnt, stats, rest)
    rads.save_model(model, tmp_path / "model")
    assert container.read(tmp_path / "model").header["format_version"] == 2
    votes = rads.smooth(rads.load_model(tmp_path / "model"), stylizer, bank, images, KEY, 2)
    np.testing.assert_allclose(votes.plain_probabilities, jax.nn.softmax(model(images)), atol=1e-5)
