import functools

import jax
import numpy as np
import pytest
from PIL import Image

import rads_jax as rads
from tests import tiny


@pytest.fixture
def gate(stylizer, bank):
    def make(model=tiny.brightest_channel, styles=bank, **options):
        preprocessing = rads.Preprocessing(tiny.SIZE)
        return rads.Gate(model, styles, stylizer=stylizer, preprocessing=preprocessing, **options)

    return make


def test_rows_are_what_the_pure_functions_say(gate, stylizer, bank, photos):
    rows = list(gate(class_names=["r", "g", "b"], min_agreement=0.9, seed=3).predict(photos))
    votes = rads.smooth(tiny.brightest_channel, stylizer, bank, tiny.images(6), jax.random.key(3))
    decision = rads.decide(votes, 0.9)
    assert {row.decision for row in rows} == {"accept", "abstain"}
    for i, row in enumerate(rows):
        assert row.path == str(photos / f"{i}.png")
        assert row.decision == str(rads.Outcome(int(decision.outcome[i])))
        assert row.label == next(iter(row.votes)) == "rgb"[decision.label[i]]
        assert row.plain_label == "rgb"[votes.plain_label[i]]
        assert [row.votes.get(name, 0) for name in "rgb"] == votes.counts[i].tolist()
        assert list(row.styles) == votes.styles[i].tolist()
        assert bool(row.reason) == (row.decision == "abstain")


def test_a_picture_s_name_and_company_do_not_matter(gate, photos, tmp_path):
    together = list(gate().predict(photos))[4]
    Image.open(photos / "4.png").save(tmp_path / "renamed.bmp")
    (alone,) = gate().predict(tmp_path / "renamed.bmp")
    assert alone.score == pytest.approx(together.score, abs=1e-5)
    for name in ("decision", "label", "plain_label", "votes", "styles", "view_labels"):
        assert getattr(alone, name) == getattr(together, name)


@pytest.mark.parametrize("score", rads.SCORES)
def test_the_chosen_score_decides_and_the_votes_stay(gate, photos, score):
    by_votes = list(gate(min_agreement=0).predict(photos))
    threshold = float(np.median([row.answers[score]["score"] for row in by_votes]))
    rows = gate(score=score, threshold=threshold).predict(photos)
    for row, other in zip(rows, by_votes, strict=True):
        assert {"label": row.label, "score": row.score} == other.answers[score]
        assert (row.decision == "accept") == (row.score >= threshold)
        assert (row.votes, row.agreement) == (other.votes, row.votes.get(row.label, 0) / 10)


def test_every_file_gets_one_row_in_order(gate, photos):
    Image.new("RGB", (1, 1), "red").save(photos / "dot.png")
    Image.new("RGB", (16, 4000), (10, 200, 90)).save(photos / "flat.jpg")
    paths = [photos / "gone.png"] * 5 + [photos / n for n in ("dot.png", "0.png", "flat.jpg")]
    rows = list(gate(min_agreement=0).predict(paths))
    assert [row.path for row in rows] == list(map(str, paths))
    assert [row.decision for row in rows] == ["error"] * 5 + ["abstain", "accept", "abstain"]
    assert rows[5].reason == rows[7].reason == "the picture is blank"
    assert np.isfinite(rows[5].plain_confidence)


def test_many_sizes_compile_nothing_more(gate, photos, compilations):
    judge = gate()
    list(judge.predict(photos))
    compilations.clear()
    for side in range(17, 60):
        Image.open(photos / "0.png").resize((side, 90 - side)).save(photos / f"size{side}.png")
    assert len(list(judge.predict(photos))) == 49
    assert not compilations


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (lambda x: x.mean((1, 2)) * np.nan, "not finite"),
        (lambda x: x.mean((1, 2, 3)), "logits of shape"),
        (lambda x: {}["weights"], "KeyError"),
    ],
)
def test_a_broken_model_gives_errors_not_class_0(gate, photos, model, reason):
    rows = list(gate(model, class_names=["r", "g", "b"]).predict(photos))
    assert [(row.decision, row.label) for row in rows] == [("error", None)] * 6
    assert reason in rows[0].reason


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_nan_deep_inside_a_real_network_is_an_error(photos, precision):
    model = rads.load_model("timm/resnet18.a1_in1k", precision=precision)
    stylizer = rads.load_stylizer(precision=precision)
    for variables, path in [
        (model.variables, "batch_stats/stages_3/block1/layer1/norm/var"),
        (model.variables, "params/stages_1/block0/layer1/conv/kernel"),
        (stylizer.encoder.variables, "params/conv1_2/kernel"),
        (stylizer.variables, "params/band3/conv0/kernel"),
    ]:
        *parents, leaf = path.split("/")
        layer = functools.reduce(dict.get, parents, variables)
        good, layer[leaf] = layer[leaf], layer[leaf].at[..., 0].set(-1 if leaf == "var" else np.nan)
        gate = rads.Gate(
            model, stylizer=stylizer, num_styles=2, preprocessing=rads.Preprocessing(64)
        )
        assert next(gate.predict(photos / "0.png")).decision == "error", path
        layer[leaf] = good
    assert next(gate.predict(photos / "0.png")).decision != "error"


def test_a_fault_of_the_device_stops_the_run(gate, model, photos, monkeypatch):
    def lost(*_, **__):
        raise jax.errors.JaxRuntimeError("INTERNAL: the device is lost")

    monkeypatch.setattr("rads_jax.jobs.judging.smooth", lost)
    with pytest.raises(rads.RadsError, match="device is lost"):
        list(gate(model).predict(photos))


def test_a_loaded_model_keeps_its_own_styles(gate, saved, bank):
    assert len(gate(rads.load_model(saved / "model.safetensors"), styles=None).bank) == len(bank)


def test_grain_is_blank_and_a_faint_or_small_subject_is_not(stylizer, bank, tmp_path):
    grain, white = np.random.default_rng(0).normal(size=(224, 224, 3)), np.full((224, 224, 3), 255)
    speck, stroke = white.copy(), white.copy()
    speck[100, 100], stroke[60:160, 100] = 0, 0
    faint = 128 + 0.05 * (tiny.images(1, size=224)[0] - 128.0)
    for i, pixels in enumerate([6 + 3 * grain, 245 + 4 * grain, speck, stroke, faint]):
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(tmp_path / f"{i}.jpg")
    gate = rads.Gate(tiny.brightest_channel, bank, stylizer=stylizer, num_styles=1, threshold=0)
    assert [row.decision for row in gate.predict(tmp_path)] == ["abstain"] * 3 + ["accept"] * 2


@pytest.mark.parametrize(
    "wrong",
    [{"size": 8}, {"size": (32, 32)}, {"crop": 224}, {"interpolation": "cubic"}, {"std": [1]}],
)
def test_wrong_preprocessing_is_named(wrong):
    with pytest.raises(rads.UsageError, match=f"{next(iter(wrong))} must be"):
        rads.Preprocessing(**wrong)


def test_copies_of_a_style_image_count_once(gate, photos):
    (photos / "copy.png").write_bytes((photos / "0.png").read_bytes())
    assert len(gate(styles=photos, num_styles=6).bank) == 6
    with pytest.raises(rads.UsageError, match="only 6"):
        gate(styles=photos, num_styles=7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"styles": None}, "carries no styles"),
        ({"styles": "photos-vgg16-v1"}, "another encoder"),
        ({"class_names": ["a", "b"]}, "has 3 classes"),
        ({"class_names": ["a", "b", "a"]}, "named 'a'"),
        ({"seed": -1}, "seed"),
        ({"min_agreement": 6}, "min_agreement"),
        ({"threshold": 1.5}, "threshold"),
        ({"score": "votes"}, "There are: agreement"),
        ({"min_agreement": 0.5, "threshold": 0.5}, "Give it alone"),
        ({"batch_size": 0}, "batch_size"),
    ],
)
def test_wrong_settings_are_refused_up_front(gate, model, options, message):
    with pytest.raises(rads.UsageError, match=message):
        gate(model, **options)
