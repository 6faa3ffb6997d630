import itertools

import numpy as np
import pytest
from PIL import Image, ImageEnhance

import rads_jax as rads
from rads_jax.data.augment import Augmentation
from rads_jax.data.labelled import find_examples
from rads_jax.data.pipelines import scoring_batches, training_batches
from tests import tiny

CLASSES = ("across", "down", "grid")
NONE = {"min_area": 1.0, "flip": 0.0, "jitter": 0.0, "hue": 0.0, "grey": 0.0}
PICTURE = Image.fromarray(tiny.images(1)[0] // 4 + 80)


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    root = tiny.labelled(tmp_path_factory.mktemp("data"), ["big"], count=4)
    return find_examples(tiny.labelled(root, ["small"], count=1))


def rows(examples, start, size, count, seed=0, **options):
    settings = {"size": 32, "augmentation": Augmentation(**options), "seed": seed}
    batches = training_batches(examples, CLASSES, start, size, **settings)
    taken = list(itertools.islice(batches, count))
    return {key: np.concatenate([batch[key] for batch in taken]) for key in taken[0]}


def test_a_batch_depends_on_its_place_and_the_seed_alone(examples):
    whole = rows(examples, 0, 4, 10)["images"]
    np.testing.assert_array_equal(rows(examples, 3, 8, 2)["images"], whole[24:])
    assert (rows(examples, 0, 4, 10, seed=1)["images"] != whole).any()
    assert len({image.tobytes() for image in whole}) == 40


def test_domains_take_turns_and_every_image_has_its_own_label(examples):
    truth = {
        rads.load_image(x.file, rads.Preprocessing(32)).tobytes(): CLASSES.index(x.label)
        for x in examples
    }
    seen = rows(examples, 0, 24, 1, **NONE)
    assert seen["domains"].tolist() == [0, 1] * 12
    assert [truth[image.tobytes()] for image in seen["images"]] == seen["labels"].tolist()
    assert len({image.tobytes() for image in seen["images"][::2]}) == 12


@pytest.mark.parametrize("size", [1, 14, 15, 16])
def test_scoring_sees_each_image_once(examples, size):
    batches = list(scoring_batches(examples, CLASSES, size, rads.Preprocessing(16)))
    assert {len(batch["mask"]) for batch in batches} == {size}
    labels = np.concatenate([batch["labels"][batch["mask"]] for batch in batches])
    assert [CLASSES[label] for label in labels] == [example.label for example in examples]


class Extreme:
    """A generator that always draws the top of a range."""

    def uniform(self, low, high, size=None):
        return high if size is None else np.full(size, high)

    def random(self):
        return 0.5


def test_jitter_is_pillow_s_three_enhancements():
    expected = PICTURE
    for change in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
        expected = change(expected).enhance(1.2)
    varied = Augmentation(**NONE | {"jitter": 0.2})(PICTURE, 32, Extreme())
    np.testing.assert_allclose(varied, np.asarray(expected), atol=3)


def test_hue_flip_and_grey():
    def varied(**options):
        return Augmentation(**NONE | options)(PICTURE, 32, Extreme())

    pixels = np.asarray(PICTURE)
    np.testing.assert_array_equal(varied(hue=1 / 3), np.roll(pixels, 1, -1))
    np.testing.assert_array_equal(varied(flip=1.0), pixels[:, ::-1])
    np.testing.assert_allclose(varied(grey=1.0), PICTURE.convert("L").convert("RGB"), atol=1)


@pytest.mark.parametrize("shape", [(1, 1), (16, 4000), (225, 227), (3000, 2000)])
def test_a_white_picture_of_any_shape_stays_flat(shape):
    picture, rng = Image.new("RGB", shape, "white"), np.random.default_rng(0)
    for _ in range(10):
        pixels = Augmentation()(picture, 32, rng)
        assert pixels.shape == (32, 32, 3)
        assert np.ptp(pixels) <= 1
        assert pixels.min() >= 0.6 * 255 - 1
