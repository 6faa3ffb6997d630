"""Small seeded networks and images, with the real architectures."""

import csv
import os
import subprocess
import sys

import jax
import numpy as np
from PIL import Image

import rads_jax as rads
from rads_jax.models.compact import CompactDecoder
from rads_jax.models.resnet import ResNet
from rads_jax.models.vgg import VGG
from rads_jax.runtime import container
from rads_jax.style.encoder import Encoder
from rads_jax.style.stylizer import decoder_inputs

SIZE = 32
EXAMPLE = np.zeros((1, SIZE, SIZE, 3), np.float32)


def images(count, seed=0, size=SIZE):
    """Smooth random pictures, each with its own colours and contrast."""
    rng = np.random.default_rng(seed)
    coarse = rng.uniform(0.2, 0.8, (count, 1, 1, 3))
    coarse = coarse + rng.normal(size=(count, 6, 6, 3)) * rng.uniform(0.05, 0.3, (count, 1, 1, 3))
    coarse = (coarse.clip(0, 1) * 255).astype(np.uint8)
    return np.stack([np.asarray(Image.fromarray(x).resize((size, size))) for x in coarse])


def random_variables(init, seed, gain=1.4):
    """Values for what `init` would make, none of them zero, and without compiling it."""
    rng = np.random.default_rng(seed)

    def fill(path, leaf):
        if path[-1].key in ("var", "scale"):
            return rng.uniform(0.8, 1.2, leaf.shape).astype(np.float32)
        scale = 0.05 if leaf.ndim == 1 else gain / np.sqrt(np.prod(leaf.shape[:-1]))
        return rng.normal(0, scale, leaf.shape).astype(np.float32)

    shapes = jax.eval_shape(init, jax.random.key(0))
    return jax.device_put(jax.tree.map_with_path(fill, shapes))


def encoder(seed=0):
    network = VGG(width=4)
    variables = random_variables(lambda key: network.init(key, EXAMPLE), seed)
    checksum = container.checksum(variables, container.settings(network))
    return Encoder(variables, network, "tiny", checksum)


def stylizer(seed=0, decoder=None):
    vgg, decoder = encoder(seed), decoder or CompactDecoder((4, 4, 8, 8), code_size=6)

    def init(key):
        content = vgg(jax.numpy.asarray(EXAMPLE))
        return decoder.init(key, *decoder_inputs(decoder, content, content.style))

    gain = 0.7 if isinstance(decoder, CompactDecoder) else 1.4
    return rads.Stylizer(vgg, random_variables(init, seed, gain), decoder, "tiny")


def classifier(typical=None):
    """A ResNet whose head is centred on `typical` images, so that its answers vary among them."""
    network = ResNet("resnet18", num_classes=3, width=4)
    variables = random_variables(lambda key: network.init(key, EXAMPLE), seed=0)
    model = rads.Classifier(variables, network, ("cat", "dog", "=fox"), rads.Preprocessing(SIZE))
    variables["params"]["head"]["bias"] -= model(
        images(16, seed=2) if typical is None else typical
    ).mean(0)
    return model


def stripes(label, rng, size=SIZE):
    """Stripes that run down, across or both ways by class, in colours that say nothing of it."""
    wave = np.sin(np.arange(size) * rng.uniform(0.6, 0.9) + rng.uniform(0, 6))
    pattern = [wave[None], wave[:, None], wave[None] * wave[:, None]][label]
    pixels = rng.uniform(0.35, 0.65, 3) + 0.3 * pattern[..., None] + np.zeros((size, size, 3))
    return (255 * pixels).astype(np.uint8)


def labelled(root, domains=("",), classes=("across", "down", "grid"), count=10):
    """Writes `root/domain/class/<i>.png`, and returns `root`."""
    rng = np.random.default_rng(0)
    for domain in domains:
        for label, name in enumerate(classes):
            (root / domain / name).mkdir(parents=True)
            for i in range(count):
                Image.fromarray(stripes(label % 3, rng)).save(root / domain / name / f"{i}.png")
    return root


def brightest_channel(views):
    """A model that compiles at once, and whose vote depends on the style."""
    return 20 * views.mean((1, 2))


def read_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def start(*arguments, devices=1):
    """Starts `rads` in a process of its own."""
    return subprocess.Popen(
        [sys.executable, "-m", "rads_jax", *map(str, arguments)],
        env=os.environ | {"JAX_NUM_CPU_DEVICES": str(devices)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(process, code=0):
    output, _ = process.communicate(timeout=600)
    assert process.returncode == code, output
    assert "Traceback" not in output
    return output
