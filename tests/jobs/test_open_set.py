"""A vendor and its clients, from files to decisions."""

import dataclasses
import hashlib
import json
import shutil

import jax
import numpy as np
import pytest
from PIL import Image

import rads_jax as rads
from rads_jax.cli.main import run
from rads_jax.jobs import features
from rads_jax.jobs.inspect import inspect
from rads_jax.runtime import container
from rads_jax.runtime.files import claim
from rads_jax.runtime.model_files import pack_model
from tests import tiny
from tests.patterns import BACKBONE, KNOWN, SIZE, paint, paint_world

pytestmark = pytest.mark.usefixtures("standard_promotion")

PAPER = {"vendor.head_widths": (16,), "vendor.num_negatives": 200, "vendor.learning_rate": 0.01}


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    return paint_world(tmp_path_factory.mktemp("world"))


@pytest.fixture(scope="module")
def recipe(saved):
    def load(name="default", **changes):
        own = {"model": BACKBONE, "stylizer": saved / "stylizer.safetensors"}
        own |= {"precision": "float32", "data.size": SIZE, "client.steps": 60}
        own |= {"vendor.views": 1, "client.views": 1}
        more = {key.replace("__", "."): value for key, value in changes.items()}
        return rads.load_config(f"openset:{name}", own | (PAPER if "paper" in name else {}) | more)

    return load


@pytest.fixture(scope="module")
def parts(world, recipe):
    rads.vendor(world / "factory", recipe(), out=world / "parts.safetensors")
    return world / "parts.safetensors"


@pytest.fixture(scope="module")
def site(world, parts, recipe):
    rads.adapt(parts, world / "site", recipe(), out=world / "site.safetensors")
    return world / "site.safetensors"


def weights(model):
    return container.checksum(model.variables)


def test_the_vendors_file_holds_nothing_of_any_one_image(parts, world):
    stored = container.read(parts)
    assert stored.header["format_version"] == 2
    assert stored.header["model"]["class_names"] == [*KNOWN, "unknown"]
    assert stored.header["training"]["report"]["held_out"] == 6
    assert not any(x.encode() in parts.read_bytes() for x in ("secret", "factory", world.name))
    shapes = jax.tree.map(np.shape, stored.arrays["model"]["source"])
    assert shapes == {"means": (3, 512), "length": (), "typical": (), "confidence": ()}
    assert set(stored.arrays) == {"model"}
    assert "source/means" in inspect(parts, arrays=True)[1]
    assert not list(world.glob("*.unfinished"))


def test_a_client_gets_classes_and_unknown_from_every_command(parts, site, world, tmp_path, capsys):
    training = container.read(site).header["training"]
    assert training["parent"]["file_sha256"] == hashlib.sha256(parts.read_bytes()).hexdigest()
    assert training["report"]["after"] == dict.fromkeys([*KNOWN, "unknown"], 12)

    folder = shutil.copytree(world / "site", tmp_path / "in")
    Image.new("RGB", (40, 40), "blue").save(folder / "blank.png")
    (folder / "broken.png").write_text("?")
    assert run(["predict", str(folder), "--model", str(site), "--out", str(tmp_path / "p")]) == 3
    assert "36 accept, 1 abstain, 12 unknown, 1 error" in capsys.readouterr().out
    for row in tiny.read_rows(tmp_path / "p" / "decisions.csv"):
        assert (row["decision"] == "unknown") == ("clouds" in row["path"])
        assert row["agreement"] == row["votes"] == ""

    arguments = ["--model", str(site), "--out", str(tmp_path / "e")]
    assert run(["evaluate", str(world / "site"), *arguments]) == 0
    assert "OS 1.000, OS* 1.000, UNK 1.000, HOS 1.000" in capsys.readouterr().out
    metrics = rads.evaluate(world / "factory", tmp_path / "known", site)
    assert (metrics["os_star"], metrics["unk"], metrics["hos"]) == (1, None, None)


def test_names_folders_copies_and_arrays_give_the_same_weights(
    parts, site, world, recipe, tmp_path
):
    files = sorted((world / "site").glob("*/*"))
    for i, file in enumerate(np.random.default_rng(0).permutation([*files, *files[:5]])):
        shutil.copy(file, tmp_path / f"{i}.png")
    before = {path: path.read_bytes() for path in (parts, *tmp_path.iterdir())}
    adapted, report = rads.adapt(rads.load_model(parts), tmp_path, recipe())
    assert weights(adapted) == weights(rads.load_model(site))
    assert report["images"] == 48
    assert before == {path: path.read_bytes() for path in (parts, *tmp_path.iterdir())}

    pixels = np.stack([np.asarray(Image.open(file)) for file in files])
    both = [rads.adapt(parts, x, recipe()) for x in (pixels, pixels[::-1] / np.float32(255))]
    assert weights(both[0][0]) == weights(both[1][0])
    assert both[0][1]["after"] == report["after"]


def test_with_too_little_to_learn_from_or_a_collapse_the_vendors_model_is_kept(
    parts, world, recipe, monkeypatch, tmp_path
):
    original = weights(rads.load_model(parts))
    few, out = sorted((world / "site").glob("*/*"))[:3], tmp_path / "kept.safetensors"
    kept, report = rads.adapt(parts, few, recipe(), out=out)
    assert container.read(out).header == container.read(parts).header
    assert (weights(kept), report["changed"]) == (original, 0)
    assert "there are 3" in report["kept"]

    still = np.asarray(Image.open(next((world / "site" / "clouds").iterdir())))
    frames = (still + np.random.default_rng(0).normal(size=(32, *still.shape))).clip(0, 255)
    assert "too alike" in rads.adapt(parts, frames.astype(np.uint8), recipe())[1]["kept"]

    def forget(self, model, *_):
        own = model.head_variables["params"]
        return model.with_head({"params": own | {"offset": own["offset"] + 1000}})

    monkeypatch.setattr("rads_jax.jobs.inheriting.Trainer.fit", forget)
    kept, report = rads.adapt(parts, world / "site", recipe())
    assert weights(kept) == original
    assert "collapsed" in report["kept"]


def test_adapting_to_known_images_alone_still_catches_unknown_ones(parts, world, recipe):
    config = recipe(client__steps=600)
    adapted, report = rads.adapt(parts, world / "factory", config)
    assert (report["kept"], report["after"]["unknown"]) == (None, 0)
    assert {row.decision for row in rads.Gate(adapted).predict(world / "site" / "clouds")} == {
        "unknown"
    }


def test_a_private_backbone_keeps_its_size_and_not_its_name(world, recipe, tmp_path):
    own = rads.load_model(BACKBONE)
    sized = dataclasses.replace(own.preprocessing, size=SIZE)
    private = dataclasses.replace(own, origin="fine-tuned from acme.pt", preprocessing=sized)
    rads.save_model(private, file := tmp_path / "acme.safetensors")
    out = tmp_path / "parts.safetensors"
    model, _ = rads.vendor(world / "factory", recipe(data__size=0), model=file, out=out)
    assert model.preprocessing.size == SIZE
    assert "acme" not in json.dumps(container.read(out).header)


def test_rank_prefers_the_model_whose_classes_are_there(parts, world, recipe, tmp_path, capsys):
    other = tmp_path / "other.safetensors"
    rads.vendor(world / "site", recipe(), classes=["CLOUDS", "grid"], out=other)
    rows = rads.rank([other, parts], world / "factory" / "down", precision="float32")
    assert [row["index"] for row in rows] == [1, 0]
    assert rows[0]["inheritability"] == pytest.approx(1, abs=0.02)
    assert rows[1]["classes"] == ["clouds", "grid"]
    images = ["--images", str(world / "factory" / "down"), "--precision", "float32"]
    assert run(["rank", str(other), str(parts), *images]) == 0
    assert capsys.readouterr().out.splitlines()[1].endswith(str(parts))


def test_styles_are_averaged_carried_whole_and_give_three_outcomes(
    world, recipe, tmp_path, stylizer
):
    out = tmp_path / "styled.safetensors"
    rads.vendor(world / "factory", recipe(), with_styles=True, out=out)
    model, _ = rads.adapt(out, world / "site", recipe())
    assert (len(model.bank), model.bank.domain_names) == (10, ("source",))
    assert weights(model.stylizer.encoder) == weights(stylizer.encoder)
    pixels = np.stack([np.asarray(Image.open(x)) for x in (world / "factory").glob("*/*")])
    singles = np.asarray(rads.style_bank(stylizer, pixels).levels[1].mean)
    assert abs(np.asarray(model.bank.levels[1].mean)[:, None] - singles).max(-1).min() > 1e-4

    rows = list(rads.Gate(model, num_styles=4, min_agreement=1).predict(world / "site"))
    for row in rows:
        answer = "unknown" if row.label == "unknown" else "accept"
        assert row.decision == (answer if row.agreement == 1 else "abstain")
        assert sum(row.votes.values()) == 4
    assert {row.agreement for row in rads.Gate(model, num_styles=0).predict(world / "site")} == {
        None
    }


@pytest.mark.slow
def test_the_papers_recipe_changes_e_alone_and_either_client_takes_its_model(world, recipe):
    parent, report = rads.vendor(world / "factory", recipe("paper"))
    assert report["accuracy"] == 1
    adapted, report = rads.adapt(parent, world / "site", recipe("paper"))
    assert report["kept"] is None
    assert pack_model(adapted.backbone()).checksum() == pack_model(parent.backbone()).checksum()
    before, after = (jax.device_get(x.head_variables["params"]) for x in (parent, adapted))
    np.testing.assert_equal(before["classes"], after["classes"])
    assert (before["first_0"]["kernel"] != after["first_0"]["kernel"]).any()
    config = recipe(client__learning_rate=0.01)
    assert rads.adapt(parent, world / "site", config)[1]["after"]["unknown"] == 12


@pytest.mark.slow
def test_a_backbone_that_learns_resumes_to_the_same_weights(parts, world, recipe, tmp_path):
    config = recipe(
        client__backbone_rate=0.1, client__steps=4, client__batch_size=8, checkpoint_every=2
    )
    whole, _ = rads.adapt(parts, world / "site", config)
    assert weights(whole.backbone()) != weights(rads.load_model(parts).backbone())

    def stop(task, done, total):
        if (task, done) == ("Training", 3):
            raise KeyboardInterrupt

    out = tmp_path / "site.safetensors"
    with pytest.raises(KeyboardInterrupt):
        rads.adapt(parts, world / "site", config, out=out, progress=stop)
    with pytest.raises(rads.UsageError, match=r"different run: config\.images was"):
        rads.adapt(parts, world / "factory", config, out=out)
    assert weights(rads.adapt(parts, world / "site", config, out=out)[0]) == weights(whole)
    assert list(tmp_path.iterdir()) == [out]


def test_bad_requests_are_refused_by_name_and_write_nothing(
    parts, site, world, recipe, saved, tmp_path
):
    few = paint(tmp_path / "few", ["grid", "down"], 4, seed=2)
    shutil.copy(few / "grid" / "secret0.png", few / "grid" / "copy.png")
    named = shutil.copytree(world / "factory", tmp_path / "named")
    (named / "grid").rename(named / "Unknown")
    broken = shutil.copytree(world / "site", tmp_path / "broken")
    (broken / "grid" / "cut.png").write_bytes(b"\x89PNG")
    twice = shutil.copytree(world / "factory", tmp_path / "twice")
    shutil.copytree(twice / "grid", twice / "mesh")
    padded = shutil.copytree(world / "factory", tmp_path / "padded")
    for i, file in enumerate((padded / "down").iterdir()):
        file.write_bytes((few / "down" / "secret0.png").read_bytes() + bytes(i))
    (bare := tmp_path / "bare.py").write_text("def get_config(): return {'job': 'vendor'}")
    out, factory, images = tmp_path / "out.safetensors", world / "factory", world / "site"
    for message, call in {
        "Too few different images of down, grid": lambda: rads.vendor(few, recipe(), out=out),
        "Too few different images of grid, mesh": lambda: rads.vendor(twice, recipe(), out=out),
        "down are all but one picture": lambda: rads.vendor(padded, recipe(), out=out),
        "lacks augment": lambda: rads.adapt(parts, images, bare),
        "must hold paths": lambda: rads.adapt(parts, list(tiny.images(2)), recipe()),
        "is not a file": lambda: rads.adapt(BACKBONE, images, recipe()),
        "keep the name unknown": lambda: rads.Gate(site, class_names=["unknown", *KNOWN]),
        "A class is named unknown": lambda: rads.vendor(named, recipe(), out=out),
        "the classes are: =across": lambda: rads.vendor(factory, recipe(), classes="grid,pink"),
        "two or more classes": lambda: rads.vendor(factory, recipe(), classes="grid"),
        "holds the domains factory, site": lambda: rads.vendor(world, recipe()),
        "Styles need 50": lambda: rads.vendor(images, recipe(), with_styles=True, out=out),
        "cut.png: ": lambda: rads.vendor(broken, recipe(), out=out),
        "cannot be read": lambda: rads.adapt(parts, broken, recipe(), out=out),
        "already exists": lambda: rads.adapt(parts, images, recipe(), out=parts),
        "adapted already": lambda: rads.adapt(site, images, recipe(), out=out),
        "not an inheritable": lambda: rads.rank([saved / "model.safetensors"], images),
        "layers that this model lacks": lambda: rads.adapt(parts, images, "paper", out=out),
        "neither a recipe": lambda: rads.adapt(parts, images, "bset"),
        "client.views must be": lambda: rads.adapt(parts, images, recipe(client__views=9)),
        "There are 0 images": lambda: rads.adapt(parts, [], recipe()),
        "needs restyled views": lambda: rads.Gate(site, min_agreement=0.6),
    }.items():
        with pytest.raises(rads.RadsError, match=message):
            call()
    assert not list(tmp_path.glob("out*"))
    with (
        claim(tmp_path / "out.safetensors.unfinished", {"job": "adapt"}),
        pytest.raises(rads.RadsError, match="Another process"),
    ):
        rads.adapt(parts, images, recipe(), out=out)


def test_a_stopped_client_keeps_its_features(parts, site, world, recipe, tmp_path, monkeypatch):
    monkeypatch.setattr(features, "_PART", 20)
    totals = []

    def stop_once(task, done, total):
        if task.startswith("Features"):
            totals.append(total)
            if len(totals) == 1:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        rads.adapt(parts, world / "site", recipe(), out=tmp_path / "m", progress=stop_once)
    rads.adapt(parts, world / "site", recipe(), out=tmp_path / "m", progress=stop_once)
    assert totals == [48, 8]
    assert (tmp_path / "m").read_bytes() == site.read_bytes()
    assert not list(tmp_path.glob("*.unfinished"))
