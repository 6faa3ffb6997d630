import collections
import json
import shutil

import numpy as np
import pytest
from PIL import Image

import rads_jax as rads
from rads_jax.cli.main import run
from rads_jax.jobs.variants import load_variant
from rads_jax.runtime.journals import read_journal
from tests import tiny


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """The tiny model's styles are of the domains a and b."""
    return tiny.labelled(tmp_path_factory.mktemp("data"), "acd", ("Cat", "dog", "=fox"), count=3)


@pytest.fixture
def evaluate(root, saved):
    fixed = {"stylizer": saved / "stylizer.safetensors", "precision": "float32"}
    return lambda out, labelled=root, **options: rads.evaluate(
        labelled, out, saved / "model.safetensors", **fixed | options
    )


def test_the_figures_are_those_of_the_gate_s_own_rows(root, saved, tmp_path, capsys):
    files = saved / "model.safetensors", saved / "stylizer.safetensors"
    command = ["evaluate", root, "--model", files[0], "--stylizer", files[1], "--out", tmp_path]
    assert run([*map(str, command), "--precision=float32"]) == 0
    assert "18 images of c, d" in capsys.readouterr().out
    metrics = json.loads((tmp_path / "metrics.json").read_text())

    saved_rows = list(read_journal(tmp_path / "votes.jsonl"))
    gate = rads.Gate(files[0], stylizer=files[1], precision="float32")
    rows = list(gate.predict(root / row["path"] for row in saved_rows))
    assert [row.answers for row in rows] == [row["answers"] for row in saved_rows]
    truth = np.array([row.path.split("/")[-2].lower() for row in rows])
    assert metrics["decisions"]["coverage"] == round(
        np.mean([x.decision == "accept" for x in rows]), 4
    )
    assert list(metrics["auc"]) == list(rads.SCORES)
    for score, area in metrics["auc"].items():
        values, labels = (np.array([r.answers[score][k] for r in rows]) for k in ("score", "label"))
        assert area == round(float(rads.abstention_curve(values, labels == truth).area), 4)
    assert [x["images"] for x in metrics["domains"].values()] == [9, 9]


def test_a_model_without_styles_is_not_tested_on_the_domain_of_those_given(root, saved, tmp_path):
    def judged(out, model, **options):
        options |= {"styles": root / "c", "stylizer": saved / "stylizer.safetensors"}
        metrics = rads.evaluate(root, tmp_path / out, model, num_styles=2, review=False, **options)
        return list(metrics["domains"]), metrics["notes"]

    own = {"class_names": ("cat", "dog", "=fox"), "preprocessing": rads.Preprocessing(tiny.SIZE)}
    domains, notes = judged("own", lambda x: x.mean((1, 2)), **own)
    assert (domains, notes) == (["a", "d"], ["Left out c, which the model was trained on."])
    assert judged("file", saved / "model.safetensors")[0] == ["c", "d"]


def test_it_resumes_after_its_data_moves_and_refuses_other_data(evaluate, root, tmp_path):
    def interrupt(task, done, total):
        if (task, done) == ("Images", 7):
            raise KeyboardInterrupt

    out, moved = tmp_path / "out", shutil.copytree(root, tmp_path / "moved")
    with pytest.raises(KeyboardInterrupt):
        evaluate(out, variant="fog-2", progress=interrupt)
    assert not {"votes.jsonl", "metrics.json"} & {path.name for path in out.iterdir()}
    assert evaluate(out, moved, variant="fog-2") == evaluate(tmp_path / "whole", variant="fog-2")
    assert (out / "votes.jsonl").read_bytes() == (tmp_path / "whole/votes.jsonl").read_bytes()
    assert evaluate(out, variant="fog-2", progress=interrupt)["images"] == 18
    for threshold, coverage in (0, 1), (1, 0):  # With no more inference.
        again = evaluate(out, variant="fog-2", threshold=threshold, progress=interrupt)
        assert again["decisions"]["coverage"] == coverage

    with pytest.raises(rads.UsageError, match=r"variant\.name was 'fog-2'"):
        evaluate(out, variant="fog-3")
    (moved / "c/dog/0.png").write_bytes(b"")
    with pytest.raises(rads.UsageError, match=r"images\.fingerprint"):
        evaluate(out, moved, variant="fog-2")
    damaged = evaluate(tmp_path / "damaged", moved, variant="fog-2")
    assert (damaged["images"], damaged["errors"]) == (17, 1)


def test_corruptions_take_turns_or_all_apply_alike(evaluate, photos, tmp_path):
    options = {"variant": "severity-2", "frost": photos}
    turns = evaluate(tmp_path / "turns", **options)
    assert list(turns["corruptions"]) == list(rads.CORRUPTIONS) and turns["images"] == 18
    evaluate(tmp_path / "every", every_corruption=True, **options)
    some, every = (
        {(x["path"], x["corruption"]): x for x in read_journal(tmp_path / name / "votes.jsonl")}
        for name in ("turns", "every")
    )
    assert set(collections.Counter(path for path, _ in every).values()) == {10}
    assert all(row["view_labels"] == every[key]["view_labels"] for key, row in some.items())
    assert len({row["plain_probabilities"]["cat"] for row in every.values()}) > 150


def test_without_its_photographs_frost_is_left_out_and_said_to_be():
    variant = load_variant("severity-1", tiny.SIZE, 0)
    assert len(variant.changes) == 9 and "Frost is left out" in variant.notes("tiny")[0]


def test_wikiart_gives_each_image_one_painting_at_full_strength(saved, stylizer, bank):
    files = {"paintings": saved / "bank.safetensors", "stylizer": saved / "stylizer.safetensors"}
    variant, images = (
        load_variant("wikiart", tiny.SIZE, 0, precision="float32", **files),
        tiny.images(6),
    )
    painted = rads.parallel(variant.changes[""])(images)
    gaps = np.abs(
        255 * np.asarray(rads.stylize(stylizer, images, bank)) - painted[:, None].astype(np.float32)
    )
    assert gaps.max((2, 3, 4)).min(1).max() < 0.51
    assert len(set(gaps.max((2, 3, 4)).argmin(1))) > 1
    assert "favours NSS" in variant.notes("tiny")[0] and not variant.notes("other")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variant": "fog"}, "like fog-3"),
        ({"variant": "severity-6"}, "no variant"),
        ({"variant": "wikiart"}, "--paintings"),
        ({"variant": "frost-1"}, "--frost"),
        ({"domains": "e"}, "the domains are: a, c, d"),
        ({"per_class": -1}, "per_class"),
    ],
)
def test_mistakes_are_named_and_leave_nothing(evaluate, tmp_path, options, message):
    with pytest.raises(rads.UsageError, match=message):
        evaluate(tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_a_small_frost_photograph_is_named(tmp_path):
    Image.new("RGB", (100, 20)).save(tmp_path / "thin.png")
    with pytest.raises(rads.UsageError, match=r"thin\.png is smaller"):
        load_variant("frost-1", tiny.SIZE, 0, frost=tmp_path)
