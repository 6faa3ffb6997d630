import random

import pytest

import rads_jax as rads
from rads_jax.data.benchmarks import BENCHMARKS
from rads_jax.data.examples import class_names
from rads_jax.data.labelled import find_examples


def tree(root, *folders):
    for folder in folders:
        (root / folder).mkdir(parents=True, exist_ok=True)
        (root / folder / "1.jpg").touch()
    return root


def places(root, *arguments, **options):
    return [f"{x.domain}:{x.label}" for x in find_examples(root, *arguments, **options)]


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        ("cat dog", "source:cat source:dog"),
        ("cat dog .ipynb_checkpoints __MACOSX/cat dog/.hidden", "source:cat source:dog"),
        ("cat/siamese dog/pug dog", "source:cat source:dog source:dog"),
        ("cat/images dog/images", "source:cat source:dog"),
        ("images text", "source:images source:text"),
        ("zip/pets/cat zip/pets/dog", "source:cat source:dog"),
        ("a/cat a/dog b/Dog", "a:cat a:dog b:Dog"),
        ("all/a/images/cat all/a/images/dog all/b/cat", "a:cat a:dog b:cat"),
    ],
)
def test_own_folders(tmp_path, folders, expected):
    assert places(tree(tmp_path, *folders.split())) == expected.split()


def test_the_layout_can_be_given(tmp_path):
    tree(tmp_path, "cat/2025", "dog/2025")
    assert places(tmp_path) == ["cat:2025", "dog:2025"]
    assert places(tmp_path, layout="classes") == ["source:cat", "source:dog"]


def test_a_lone_domain_can_be_named(tmp_path):
    tree(tmp_path, "zip/north/cat", "zip/north/dog")
    assert places(tmp_path, layout="domains") == ["north:cat", "north:dog"]


def test_a_class_without_images_is_named(tmp_path, caplog):
    tree(tmp_path, "cat", "dog", ".git", "__MACOSX")
    (tmp_path / "horse").mkdir()
    assert places(tmp_path) == ["source:cat", "source:dog"]
    assert caplog.messages == ["horse holds no images, and is passed over."]


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        (["cat", "dog", "."], "images in the top folder have no class"),
        (["train/cat", "train/dog", "test"], "whether the folders in train/ are classes"),
        (["a/cat", "a/dog", "b/cats", "b/dogs"], "folders in a/ and b/ are classes"),
        (["cat"], "at least two classes"),
        (["a/cat", "b/cat", "b"], "images in b/ have no class"),
        (["Dog", "dog", "cat"], "Dog/ and dog/ stand for the same name"),
        (["Real World/cat", "Real_World/cat"], "Real World/ and Real_World/ stand"),
        (["caf\u00e9", "cafe\u0301"], "stand for the same name"),
    ],
)
def test_what_is_ambiguous_is_named(tmp_path, folders, message):
    with pytest.raises(rads.UsageError, match=message):
        find_examples(tree(tmp_path, *folders))


def test_classes_are_matched_by_name_across_domains(tmp_path):
    tree(tmp_path, "a/Sea Lion", "a/ant", "b/sea_lion", "b/=1+1,\n<b>")
    assert class_names(find_examples(tmp_path)) == ("=1+1, <b>", "ant", "Sea Lion")


@pytest.mark.parametrize(
    ("name", "pattern", "spelling"),
    [
        ("pacs", "PACS/kfold/{}/{}", {}),
        ("pacs", "pacs/images/{}/{}", {}),
        ("vlcs", "VLCS/{}/{}", {}),
        ("office_home", "OfficeHomeDataset_10072016/{}/{}", {"Real_World": "Real World"}),
        ("office31", "{}/images/{}", {}),
        ("visda", "{}/{}", {}),
    ],
)
def test_benchmarks_in_their_usual_layouts(tmp_path, name, pattern, spelling):
    benchmark = BENCHMARKS[name]
    pairs = [(domain, label) for domain in benchmark.domains for label in benchmark.classes]
    case = random.Random(0).choice
    folders = [pattern.format(spelling.get(d, d), case([c, c.lower()])) for d, c in pairs]
    tree(tmp_path, *folders, "test/trunk01")
    assert sorted(places(tmp_path, benchmark)) == sorted(map(":".join, pairs))


def test_vlcs_with_numbered_classes_and_a_second_copy_of_every_image(tmp_path):
    tree(tmp_path, "PASCAL/train/3", "PASCAL/test/3", "PASCAL/full/3", "SUN/full/0")
    assert places(tmp_path, BENCHMARKS["vlcs"]) == ["SUN09:bird", "VOC2007:dog", "VOC2007:dog"]


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        (["dog", "horse"], "No domain of PACS"),
        (["photo/dog", "photo/zebra"], "no class like photo/zebra/"),
        (["photo/dog", "copy/photo/dog"], "copy/photo/ and photo/ stand"),
        (["photo/dog", "photo/Dog"], "photo/Dog/ and photo/dog/ stand"),
    ],
)
def test_what_is_not_the_benchmark_is_named(tmp_path, folders, message):
    with pytest.raises(rads.UsageError, match=message):
        find_examples(tree(tmp_path, *folders), BENCHMARKS["pacs"])


def test_the_definitions_add_up_to_the_published_sizes():
    sizes = {name: (sum(b.domains.values()), len(b.classes)) for name, b in BENCHMARKS.items()}
    assert sizes == {
        "pacs": (9_991, 7),
        "vlcs": (10_729, 5),
        "office_home": (15_588, 65),
        "office31": (4_110, 31),
        "visda": (207_785, 12),
    }
