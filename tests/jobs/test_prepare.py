import io
import shutil
import socket
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow_datasets as tfds
from PIL import Image

import rads_jax as rads
from rads_jax.cli.main import run
from rads_jax.data import prepared
from rads_jax.data.examples import fingerprint
from rads_jax.data.labelled import find_examples
from tests import tiny


@pytest.fixture(autouse=True)
def _offline(monkeypatch):
    def refuse(*_, **__):
        pytest.fail("A data set must never need the network.")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "gcs_listdir", refuse)


@pytest.fixture
def root(tmp_path):
    return tiny.labelled(tmp_path / "in", ("photo", "sketch"), ("dog", "horse"), count=3)


@pytest.mark.parametrize("kind", [None, "zip", "gztar"])
def test_a_data_set_holds_just_what_its_source_did(root, tmp_path, monkeypatch, kind):
    monkeypatch.setattr(prepared, "_SHARD_BYTES", 1000)
    source = shutil.make_archive(tmp_path / "a", kind, tmp_path, "in") if kind else root
    done = rads.prepare(source, tmp_path / "out")
    assert (done.domains, done.class_names) == ({"photo": 6, "sketch": 6}, ("dog", "horse"))
    assert len(list((tmp_path / "out").glob("*.array_record*"))) > 1
    assert fingerprint(find_examples(tmp_path / "out")) == fingerprint(find_examples(root))
    assert "tensorflow" not in sys.modules


def test_a_zip_of_one_domain_from_macos_equals_its_folder(tmp_path, capsys):
    root = tiny.labelled(tmp_path / "train", classes=("cafXX", "dog"), count=2)
    archive = Path(shutil.make_archive(tmp_path / "a", "zip", tmp_path, "train"))
    archive.write_bytes(archive.read_bytes().replace(b"cafXX", "caf\u00e9".encode()))
    next(root.rglob("cafXX")).rename(next(root.rglob("dog")).with_name("caf\u00e9"))
    assert rads.prepare(archive, tmp_path / "out").class_names == ("caf\u00e9", "dog")
    assert fingerprint(find_examples(tmp_path / "out")) == fingerprint(find_examples(root))
    assert not capsys.readouterr().out

    archive.write_bytes(archive.read_bytes().replace("\u00e9".encode(), b"\x82s"))
    with pytest.raises(rads.RadsError, match="names that are not UTF-8"):
        rads.prepare(archive, tmp_path / "other")


def test_the_layout_is_fixed_by_preparing(root, tmp_path):
    rads.prepare(root, tmp_path / "out")
    with pytest.raises(rads.UsageError, match="Prepare it again with --layout classes"):
        find_examples(tmp_path / "out", layout="classes")


def test_a_record_without_a_label_is_not_taken_for_the_last_class(root, tmp_path, monkeypatch):
    records = prepared._Builder._records
    monkeypatch.setattr(
        prepared._Builder,
        "_records",
        lambda *own: ((i, record | {"label": -1}) for i, record in records(*own)),
    )
    rads.prepare(root, tmp_path / "out")
    with pytest.raises(rads.UsageError, match=r"Record 0 of train .* has no label"):
        find_examples(tmp_path / "out")


def test_tfds_itself_reads_it(root, tmp_path):
    rads.prepare(root, tmp_path / "out")
    builder = tfds.builder_from_directory(tmp_path / "out")
    record = builder.as_data_source("train")[3]
    assert builder.info.features["label"].int2str(record["label"]) == "horse"
    np.testing.assert_array_equal(record["image"], Image.open(root / "photo/horse/0.png"))


def test_odd_files_and_names_come_through(data, tmp_path):
    root = tmp_path / "in"
    shutil.copytree(data / "formats", root / "=1+1,\n\u00e9")
    tiny.labelled(root, classes=["<b>"], count=1)
    rads.prepare(root, root / "out")
    size = rads.Preprocessing(32)
    for packed, plain in zip(find_examples(root / "out"), find_examples(root), strict=True):
        assert (packed.label, packed.name) == (plain.label, plain.name)
        pixels = (rads.load_image(x.file, size) for x in (packed, plain))
        np.testing.assert_array_equal(*pixels)


def test_a_benchmark_with_lists_and_shrinking(root, tmp_path, capsys):
    Image.new("RGB", (300, 200), "red").save(root / "photo/dog/0.png")
    for domain in ("photo", "sketch"):
        for split, numbers in (("train", "01"), ("crossval", "2")):
            lines = [f"{domain}/{c}/{i}.jpg 1\n" for c in ("dog", "horse") for i in numbers]
            (tmp_path / f"{domain}_{split}_kfold.txt").write_text("".join(lines))
    options = ["--benchmark", "pacs", "--lists", str(tmp_path), "--shrink", "40"]
    assert run(["data", "prepare", str(root), "--out", str(tmp_path / "out"), *options]) == 0
    assert "PACS has 2,344 images in cartoon, and this copy has 0." in capsys.readouterr().out
    examples = find_examples(tmp_path / "out")
    assert [example.held_out for example in examples] == [False, False, True] * 4
    assert Image.open(io.BytesIO(examples[0].file.read_bytes())).size == (60, 40)
    assert examples[1].file.read_bytes() == (root / "photo/dog/1.png").read_bytes()


def test_an_interrupted_run_never_looks_finished(root, tmp_path):
    def stop(task, done, total):
        if (task, done) == ("Writing", 5):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        rads.prepare(root, tmp_path / "out", progress=stop)
    with pytest.raises(rads.UsageError):
        find_examples(tmp_path / "out")
    rads.prepare(root, tmp_path / "out")
    assert len(find_examples(tmp_path / "out")) == 12

    (root / "photo/dog/0.png").unlink()
    with pytest.raises(rads.UsageError, match="holds a different run"):
        rads.prepare(root, tmp_path / "out")
    for shard in (tmp_path / "out").glob("*.array_record*"):
        shard.write_bytes(shard.read_bytes()[:1000])
    with pytest.raises(rads.RadsError, match="cannot be read"):
        find_examples(tmp_path / "out")


def test_bad_sources_are_named_and_leave_nothing(root, tmp_path):
    whole = shutil.make_archive(tmp_path / "cut", "gztar", root)
    with open(whole, "r+b") as file:  # noqa: PTH123
        file.truncate(600)
    with tarfile.open(tmp_path / "escapes.tar", "w") as tar:
        tar.add(root / "photo/dog/0.png", "../escaped.png")
    (tmp_path / "text.zip").write_text("not an archive")
    for name in ("cut.tar.gz", "escapes.tar", "text.zip"):
        with pytest.raises(rads.RadsError, match=f"{name} cannot be unpacked"):
            rads.prepare(tmp_path / name, tmp_path / "out")
    (root / "sketch/dog/1.png").write_text("not a picture")
    for source in (root, shutil.make_archive(tmp_path / "bad", "zip", root)):
        with pytest.raises(rads.RadsError, match=f"{source}/sketch/dog/1.png: not an image"):
            rads.prepare(source, tmp_path / "out")
    assert not (tmp_path / "out").exists()
