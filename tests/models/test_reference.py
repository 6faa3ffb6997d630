"""Pretrained networks against the recorded outputs of their publishers' code."""

import jax
import numpy as np
import pytest
import skimage.data
from flax.traverse_util import flatten_dict

import rads_jax as rads
from rads_jax.models.layers import IMAGENET_MEAN, IMAGENET_STD, Conv, standardize
from rads_jax.runtime.style_files import load_encoder
from tests import tiny


@pytest.fixture(scope="module")
def reference(data):
    return dict(np.load(data.parent / "reference" / "networks.npz"))


def relative_error(found, expected):
    assert found.shape == expected.shape
    return np.abs(np.asarray(found) - expected).max() / np.abs(expected).max()


@pytest.mark.parametrize(
    ("key", "name"), [("resnet50", "timm/resnet50.tv_in1k"), ("resnet18", "timm/resnet18.a1_in1k")]
)
def test_resnet(reference, key, name):
    model, images = rads.load_model(name), reference["images"]
    assert relative_error(model(images), reference[f"{key}_logits"]) < 1e-4
    assert relative_error(model(images[:1, :97, :131]), reference[f"{key}_logits_odd"]) < 1e-4

    x = standardize(images / np.float32(255), IMAGENET_MEAN, IMAGENET_STD)
    train = jax.jit(lambda v, x: model.network.apply(v, x, train=True, mutable="batch_stats"))
    logits, updated = train(model.variables, x)
    assert relative_error(logits, reference[f"{key}_logits_train_mode"]) < 1e-4
    running_mean = updated["batch_stats"]["stem"]["norm"]["mean"]
    assert relative_error(running_mean, reference[f"{key}_bn1_running_mean_after"]) < 1e-4


def test_resnet_in_bfloat16_stays_close(reference):
    logits = rads.load_model(precision="bfloat16")(reference["images"])
    assert 0 < relative_error(logits, reference["resnet50_logits"]) < 1e-2


def test_vgg16(reference):
    encoder = load_encoder("timm/vgg16.tv_in1k", levels=5)
    encode, images = jax.jit(encoder.network.apply), reference["images"] / np.float32(255)
    for level, maps in enumerate(encode(encoder.variables, images), 1):
        maps = np.asarray(maps, np.float64)
        assert relative_error(maps.mean((1, 2)), reference[f"vgg16_relu{level}_1_mean"]) < 1e-4
        assert relative_error(maps.std((1, 2)), reference[f"vgg16_relu{level}_1_std"]) < 1e-4
    odd = encode(encoder.variables, images[:1, :97, :131])[3]
    assert relative_error(odd, reference["vgg16_relu4_1_odd"]) < 1e-4


def test_vgg16_as_a_backbone_has_the_same_layers(reference):
    model, images = rads.load_model("timm/vgg16.tv_in1k"), reference["images"][:1]
    layer = model.variables["params"]["stages_3"]["conv0"]
    maps = Conv(512).apply({"params": layer}, model.late_features(images)[0]).clip(0)
    assert relative_error(maps.mean((1, 2)), reference["vgg16_relu5_1_mean"][:1]) < 1e-4
    assert model.feature_count == 512


def test_dinov2():
    """Every 96th of the class token and the mean patch, from transformers 5.27.1's Dinov2Model."""
    model, cat = rads.load_model("facebook/dinov2-small"), skimage.data.chelsea()[None]
    for images, expected in (
        (cat[:, 30:254, 100:324], [0.2226, 3.4984, 5.893, 1.6234, -0.3893, 2.334, 4.0945, -0.53]),
        (cat[:, :97, :131], [1.5588, 0.6204, 4.2778, 1.5692, 1.344, 1.0431, 3.8567, -0.3491]),
    ):
        np.testing.assert_allclose(model.features(images)[0, ::96], expected, atol=3e-4)
    with pytest.raises(rads.UsageError, match="is a backbone"):
        rads.Gate(model)


def test_the_shipped_decoder_matches_the_benchmarks_pytorch_form():
    torch = pytest.importorskip("torch")
    from benchmarks import torch_compact

    stylizer, images = rads.load_stylizer(), tiny.images(3, size=64) / np.float32(255)
    bank = rads.style_bank(stylizer, images[1:])
    ours = rads.stylize(stylizer, images[:1], bank)[0]

    def nchw(x):
        return torch.tensor(np.asarray(x)).permute(0, 3, 1, 2)

    encoder = stylizer.encoder
    levels = [nchw(x) for x in (images, *jax.jit(encoder.network.apply)(encoder.variables, images))]
    named = flatten_dict(stylizer.variables["params"], sep=".")
    decoder = torch_compact.CompactDecoder({k: torch.tensor(np.array(x)) for k, x in named.items()})
    with torch.no_grad():
        shared = decoder.prepare([x[:1] for x in levels])
        theirs = decoder(levels[0][:1], *shared, torch_compact.moments([x[1:] for x in levels]))
    assert relative_error(nchw(ours), theirs.clamp(0, 1).numpy()) < 1e-3
