import collections

import pytest

import rads_jax as rads
from rads_jax.data.protocols import divide
from tests import tiny


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tiny.labelled(tmp_path_factory.mktemp("data"), domains=("a", "b", "Real World"))


def division(root, spec="folder_erm", **overrides):
    typed = {key.replace("__", "."): str(value) for key, value in overrides.items()}
    return divide(rads.load_config(spec, {"data.root": str(root), **typed}))


def names(examples):
    return {example.name for example in examples}


@pytest.mark.parametrize(
    ("sources", "held", "targets", "keep_best"),
    [("a", 1, 60, False), ("b, real_world", 2, 30, True)],
)
def test_the_paper_s_splits_and_choice(root, sources, held, targets, keep_best):
    data = division(root, data__sources=sources)
    assert set(collections.Counter((x.domain, x.label) for x in data.validation).values()) == {held}
    assert len(names([*data.training, *data.validation, *data.targets])) == 90
    assert len(data.training) + len(data.validation) == 90 - targets
    assert data.keep_best == keep_best


def test_a_domain_s_split_follows_from_the_seed_alone(root):
    def held(seed, sources):
        data = division(root, seed=seed, data__sources=sources, data__validation_share=0.3)
        return names(x for x in data.validation if x.domain == "b")

    assert held(0, "b") == held(0, "a,b") != held(1, "b")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "holds the domains Real World, a, b. Name those"),
        ({"data__sources": "c"}, "names 'c', and the domains are"),
        ({"data__sources": "a", "data__targets": "A"}, "both a source and a target"),
        ({"data__sources": "a,b", "spec": "folder_erm:paper"}, "for the single-source protocol"),
        ({"data__sources": "a,b", "data__validation_share": 0}, "No image is held out"),
    ],
)
def test_mistakes_are_named(root, options, message):
    with pytest.raises(rads.UsageError, match=message):
        division(root, **options)


@pytest.mark.parametrize(
    "line", ["a/{}.jpg 7\n", "a\\{}.png\t7\r\n\r\n", "a/{}.png;7\n;\n", "a/{}.png\n"]
)
def test_lists_give_the_split_and_folders_the_labels(root, tmp_path, line):
    def write(split, numbers):
        rows = [line.format(f"{c}/{i}") for c in ("across", "down", "grid") for i in numbers]
        (tmp_path / f"a_{split}_kfold.txt").write_text("".join(rows), "utf-8-sig", newline="")

    write("train", range(9))
    write("crossval", [9])
    data = division(root, data__sources="a", data__lists=tmp_path)
    assert [(x.label, x.name) for x in data.validation][1] == ("down", "a/down/9.png")
    assert len(data.training) == 27

    for numbers, message in [
        ([8, 9], "in only one"),
        ([], "not in the lists"),
        ([9, 10], "only in"),
    ]:
        write("crossval", numbers)
        with pytest.raises(rads.UsageError, match=message):
            division(root, data__sources="a", data__lists=tmp_path)


def test_pacs_with_its_official_lists(data):
    lists = data / "pacs_splits"
    pacs = division(data / "pacs", "pacs_erm", data__sources="cartoon", data__lists=lists)
    assert (len(pacs.training), len(pacs.validation), len(pacs.targets)) == (2107, 237, 7647)
    assert not pacs.notes


def test_a_missing_target_domain_is_reported(tmp_path):
    root = tiny.labelled(tmp_path, ("photo", "cartoon", "sketch"), ("dog", "horse"), count=2)
    notes = division(root, "pacs_erm", data__sources="photo").notes
    assert "PACS has 2,048 images in art_painting, and this copy has 0." in notes


def test_a_partial_copy_of_a_benchmark_is_reported(data):
    office = division(data / "office31", "office31_erm", data__sources="dslr", data__targets="")
    assert office.notes == ["Office-31 has 498 images in dslr, and this copy has 332."]
    assert len(office.class_names) == 21
