import collections
from pathlib import Path

import numpy as np
import pytest

import rads_jax as rads
from rads_jax.data.examples import Example
from rads_jax.data.samples import Sample, find_test_images
from tests import tiny


def pool(seed):
    rng = np.random.default_rng(seed)
    return [
        Example(domain, label, f"{domain}/{label}/{i}.png", Path())
        for domain in "ab"
        for label in "xyz"
        for i in range(rng.integers(1, 30))
    ]


def counts(examples, *fields):
    return collections.Counter(tuple(getattr(x, field) for field in fields) for x in examples)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("limit", "fields"),
    [("max_images", ()), ("per_class", ("label",)), ("per_class_and_domain", ("label", "domain"))],
)
def test_a_sample_fills_each_group_and_grows_without_losing_an_image(seed, limit, fields):
    examples = pool(seed)
    small, large = (Sample(**{limit: count}).draw(examples, seed) for count in (5, 12))
    assert counts(large, *fields) == {k: min(12, n) for k, n in counts(examples, *fields).items()}
    assert set(small) < set(large)
    assert Sample(**{limit: 5}).draw(examples[::-1], seed) == small
    assert Sample(**{limit: 5}).draw(examples, seed + 1) != small


def test_a_class_is_drawn_from_its_domains_in_proportion():
    examples = [Example("ab"[i % 4 > 0], "x", f"{i}.png", Path()) for i in range(2000)]
    assert 80 < counts(Sample(per_class=400).draw(examples, 0), "domain")["a",] < 120


def test_training_domains_and_foreign_classes_are_left_out_and_named(tmp_path):
    root = tiny.labelled(tmp_path, ("Real World", "art"), ("Dog", "cat", "owl"), count=2)
    found = find_test_images(root, ["cat", "dog"], ["real_world"])
    assert counts(found.examples, "domain", "label") == {("art", "cat"): 2, ("art", "dog"): 2}
    assert "Left out Real World" in found.notes[0] and "2 images" in found.notes[1]

    asked = find_test_images(root, ["cat", "dog"], ["art"], domains="ART")
    assert len(asked.examples) == 4 and "inflated" in asked.notes[0]
    assert "inflated" in find_test_images(root / "art", ["cat", "dog"], ["art"]).notes[0]
    with pytest.raises(rads.UsageError, match="No class in"):
        find_test_images(root, ["0", "1"], [])


def test_a_table_of_labels_takes_the_place_of_folders(photos):
    (photos / "labels.csv").write_text("file,class_index\n0.png,1\n4.png,0\n")
    found = find_test_images(photos, ["cat", "dog"], [])
    assert [(x.name, x.label) for x in found.examples] == [("4.png", "cat"), ("0.png", "dog")]
    with pytest.raises(rads.UsageError, match="line 2: the class is 1"):
        find_test_images(photos, ["cat"], [])
