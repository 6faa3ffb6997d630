"""Networks that have no downloadable weights, against PyTorch with random ones."""

import jax
import numpy as np
import pytest
import safetensors.numpy

import rads_jax as rads
from rads_jax.cli.main import run
from rads_jax.runtime.style_files import load_encoder
from tests import tiny

torch = pytest.importorskip("torch")
networks = pytest.importorskip("benchmarks.torch_networks")


def to_torch(images):
    return torch.tensor(images).permute(0, 3, 1, 2) / 255


def assert_close(ours, theirs):
    expected = theirs.detach().permute(0, 2, 3, 1).numpy()
    np.testing.assert_allclose(ours, expected, atol=1e-4 * np.abs(expected).max())


def save_state(module, path, prefix=""):
    state = {prefix + key: value.numpy() for key, value in module.state_dict().items()}
    safetensors.numpy.save_file(state, path)
    return path


@pytest.fixture
def pair(tmp_path):
    torch.manual_seed(0)
    vgg, decoder = networks.vgg(networks.VGG19, 4, normalised=True), networks.huang_decoder(4)
    with torch.no_grad():  # Keeps most of the output inside [0, 1], where it is not clipped.
        decoder[-1].weight *= 2
        decoder[-1].bias.fill_(0.5)
    # The published files predate PyTorch's zip format.
    torch.save(vgg.state_dict(), tmp_path / "vgg.pth", _use_new_zipfile_serialization=False)
    torch.save(decoder.state_dict(), tmp_path / "decoder.pth")
    return vgg, decoder


def test_the_reference_pair_has_the_published_keys(pair):
    vgg, decoder = ([int(k.split(".")[0]) for k in m.state_dict() if "bias" in k] for m in pair)
    assert vgg == [0, 2, 5, 9, 12, 16, 19, 22, 25, 29]
    assert decoder == [1, 5, 8, 11, 14, 18, 21, 25, 28]


def test_torchvision_vgg19(tmp_path):
    torch.manual_seed(0)
    vgg = networks.vgg((2, 2, 4, 4, 1), 4)
    vgg[-2] = torch.nn.Conv2d(32, 32, 3, padding=1)  # The last block is no wider than the fourth.
    encoder = load_encoder(save_state(vgg, tmp_path / "vgg19.safetensors", "features."), levels=5)
    assert encoder.network.architecture == "vgg19"

    images = tiny.images(2, size=67)[:, :45]
    mean, std = (
        torch.tensor(v).view(1, 3, 1, 1) for v in ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    )
    levels = jax.jit(encoder.network.apply)(encoder.variables, images / np.float32(255))
    for ours, end in zip(levels, (2, 7, 12, 21, 30), strict=True):
        assert_close(ours, vgg[:end]((to_torch(images) - mean) / std))


@pytest.mark.parametrize(("height", "width", "strength"), [(32, 32, 1.0), (45, 67, 0.5)])
def test_pytorch_adain_pair(pair, tmp_path, height, width, strength):
    files = [str(tmp_path / name) for name in ("vgg.pth", "decoder.pth", "adain.safetensors")]
    assert run(["import-adain", files[0], files[1], "--out", files[2]]) == 0
    stylizer = rads.load_stylizer(files[2])
    image, style = tiny.images(1, size=67)[:, :height, :width], tiny.images(1, seed=1, size=40)
    views = rads.stylize(stylizer, image, rads.style_bank(stylizer, style), style_strength=strength)

    vgg, decoder = pair
    content = vgg(to_torch(image))
    statistics = networks.statistics(vgg(to_torch(style)), unbiased=True)
    mixed = torch.lerp(content, networks.adain(content, statistics, unbiased=True), strength)
    expected = decoder(mixed).clamp(0, 1)[..., :height, :width]
    assert expected.std() > 0.01
    assert_close(views[0], expected)


def test_a_pickle_is_not_taken_for_a_model(pair, tmp_path):
    with pytest.raises(rads.RadsError, match="Pickles"):
        rads.load_model(tmp_path / "decoder.pth")


def test_swapped_files_are_named(pair, tmp_path):
    with pytest.raises(rads.RadsError, match=r"decoder\.pth has no tensor"):
        rads.import_adain(tmp_path / "decoder.pth", tmp_path / "vgg.pth")


def test_a_local_resnet_and_the_baseline_s_folded_one_agree(tmp_path):
    torch.manual_seed(0)
    resnet = networks.ResNet50()
    resnet.fc = torch.nn.Linear(2048, 5)
    images = tiny.images(2, size=64)
    x = torch.tensor((images / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225])
    x = x.float().permute(0, 3, 1, 2)
    resnet(x)  # Moves the running statistics off their initial values.
    model = rads.load_model(save_state(resnet.eval(), tmp_path / "mine.safetensors"))
    networks.fold_batch_norm(resnet)

    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in resnet.modules())
    assert model.class_names == ("0", "1", "2", "3", "4")
    np.testing.assert_allclose(model(images), resnet(x).detach(), atol=1e-5)
