import numpy as np
import optax
import pytest

import rads_jax as rads
from rads_jax.runtime.optimizers import Optimizer

pytestmark = pytest.mark.usefixtures("standard_promotion")


@pytest.mark.parametrize("name", ["sgd", "adam"])
def test_it_steps_as_pytorch_does(name):
    torch = pytest.importorskip("torch")
    rng = np.random.default_rng(0)
    params = {part: rng.normal(size=3).astype(np.float32) for part in ("body", "head")}
    theirs = {part: torch.tensor(x, requires_grad=True) for part, x in params.items()}
    groups = [{"params": [theirs["body"]], "lr": 0.1}, {"params": [theirs["head"]], "lr": 0.3}]
    if name == "sgd":
        reference = torch.optim.SGD(groups, momentum=0.9, weight_decay=0.01)
    else:
        reference = torch.optim.Adam(groups, weight_decay=0.01)
    decay = torch.optim.lr_scheduler.CosineAnnealingLR(reference, 5)
    options = {"final_share": 0.0, "weight_decay": 0.01, "head_factor": 3.0}
    options |= {"momentum": 0.9} if name == "sgd" else {}
    optimizer = Optimizer(0.1, name, **options).build(steps=5)

    state = optimizer.init(params)
    for _ in range(5):
        grads = {part: rng.normal(size=3).astype(np.float32) for part in params}
        updates, state = optimizer.update(grads, state, params)
        params = optax.apply_updates(params, updates)
        for part, tensor in theirs.items():
            tensor.grad = torch.tensor(grads[part])
        reference.step()
        decay.step()
    for part, tensor in theirs.items():
        np.testing.assert_allclose(params[part], tensor.detach(), atol=2e-5)


def test_a_bad_value_is_named():
    with pytest.raises(rads.UsageError, match=r"--config\.optimizer\.name must be adam or sgd"):
        Optimizer(0.1, "lion")
