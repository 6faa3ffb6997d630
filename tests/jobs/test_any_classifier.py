"""Other people's models behind a gate, and votes that are taken in rounds."""

import os
import sys

import flax.linen as nn
import jax
import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file

import rads_jax as rads
from rads_jax.cli.main import run
from rads_jax.models.layers import IMAGENET_MEAN, IMAGENET_STD
from rads_jax.runtime import hub
from tests import tiny

NAMES = ["r", "g", "b"]


@pytest.fixture
def gate(stylizer, bank):
    def make(model, **options):
        options = {"preprocessing": {"size": tiny.SIZE}, "class_names": NAMES} | options
        return rads.Gate(model, bank, stylizer=stylizer, **options)

    return make


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    folder = tmp_path_factory.mktemp("many")
    for i, pixels in enumerate(tiny.images(37, seed=3)):
        Image.fromarray(pixels).save(folder / f"{i:02}.png")
    return folder


def on_host(views):
    return tiny.brightest_channel(np.asarray(views))


def assert_alike(rows, expected, tolerance=1e-4):
    for row, other in zip(rows, expected, strict=True):
        for name in ("decision", "label", "plain_label", "styles", "view_labels"):
            assert getattr(row, name) == getattr(other, name), row.reason
        assert row.score == pytest.approx(other.score, abs=tolerance)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.slow
def test_one_resnet_gives_the_same_decisions_through_flax_pytorch_and_onnx(gate, data, tmp_path):
    torch = pytest.importorskip("torch")
    from benchmarks.torch_networks import ResNet50

    ours, module = rads.load_model(), ResNet50()
    weights = load_file(hub.classifier_file("timm/resnet50.tv_in1k"))
    module.load_state_dict({name: torch.from_numpy(x) for name, x in weights.items()})
    exported = tmp_path / "fixed batch.onnx"
    torch.onnx.export(module, (torch.zeros(3, 3, 64, 64),), exported, dynamo=False)
    module.train().layer1.eval()
    before = {name: x.clone() for name, x in module.state_dict().items()}

    paths = sorted((data / "imagenet_check").glob("*.jpg"))[:7]
    options = {"preprocessing": {"size": 64}, "class_names": ours.class_names, "num_styles": 3}
    options |= {"normalize": (IMAGENET_MEAN, IMAGENET_STD), "batch_size": 4, "threshold": 0.3}
    expected = list(gate((ours.network, ours.variables), **options).predict(paths))
    assert {row.decision for row in expected} == {"accept", "abstain"}
    pixels = np.stack([rads.load_image(path, rads.Preprocessing(64)) for path in paths])
    assert [x.plain_label for x in expected] == [
        ours.class_names[i] for i in ours(pixels).argmax(-1)
    ]
    assert_alike(gate(module, **options).predict(paths), expected, 1e-3)
    options |= {"preprocessing": None, "normalize": "imagenet"}  # The file says its size.
    assert_alike(gate(exported, **options).predict(paths), expected, 1e-3)

    assert (module.training, module.layer1.training, module.layer2.training) == (True, False, True)
    assert all(torch.equal(x, before[name]) for name, x in module.state_dict().items())
    with pytest.raises(rads.UsageError, match="64 pixels a side, not 32"):
        gate(exported)
    exported.write_bytes(exported.read_bytes()[:1000])
    with pytest.raises(rads.RadsError, match="cannot be loaded as ONNX"):
        gate(exported)


def test_every_form_of_one_function_votes_alike_and_only_jax_is_compiled_in(gate, many):
    def swallows_errors(views):
        try:
            return on_host(views)
        except TypeError:
            return np.zeros((len(views), 3))

    class Brightest(nn.Module):
        def __call__(self, views):
            return tiny.brightest_channel(views)

    expected = list(gate(tiny.brightest_channel).predict(many))
    for model, is_jax, options in [
        (on_host, False, {}),
        (on_host, False, {"batch_size": 1}),
        (on_host, False, {"batch_size": 5}),
        (swallows_errors, False, {}),
        (lambda x: np.asarray(jax.nn.softmax(on_host(x))).tolist(), False, {}),
        (lambda x: on_host(x) / 4, False, {"normalize": "0.5,0.5,0.5,0.25,0.25,0.25"}),
        (Brightest().bind({}), True, {}),
    ]:
        own = gate(model, **options)
        assert own.in_rounds != is_jax
        assert_alike(own.predict(many), expected)


@pytest.mark.parametrize(
    "model",
    [
        lambda x: tiny.brightest_channel(x).argmax(-1),
        lambda x: on_host(x).argmax(-1, keepdims=True),
        lambda x: [NAMES[i] for i in on_host(x).argmax(-1)],
    ],
)
def test_labels_alone_give_algorithm_1(gate, photos, model):
    expected = gate(tiny.brightest_channel, min_agreement=0.6).predict(photos)
    for row, other in zip(gate(model).predict(photos), expected, strict=True):
        assert (row.decision, row.view_labels) == (other.decision, other.view_labels)
        assert (row.score, row.plain_confidence) == (other.score, None)
    with pytest.raises(rads.UsageError, match="needs probabilities"):
        gate(model, score="soft")
    with pytest.raises(rads.UsageError, match="Name all its classes"):
        gate(model, class_names=None)


def test_a_model_s_fault_on_one_image_is_that_image_s_error_alone(gate, photos):
    Image.new("RGB", (32, 32)).save(photos / "3.png")

    def fussy(fault):
        return lambda x: [fault() if not view.any() else 0 for view in np.asarray(x)]

    for fault, reason in [(lambda: 1 / 0, "ZeroDivisionError"), (lambda: -1, "label -1 is none")]:
        rows = list(gate(fussy(fault)).predict(photos))
        assert [row.decision for row in rows] == ["accept"] * 3 + ["error"] + ["accept"] * 2
        assert reason in rows[3].reason


def test_an_outage_stops_a_run_which_resumes_unless_the_model_changed(
    stylizer, bank, many, tmp_path
):
    state = {"calls": 33, "order": [0, 1, 2]}

    def served(views):
        scores = on_host(views)[:, state["order"]]
        state["calls"] -= 1
        if state["calls"] < 0:
            raise ConnectionError("down")
        return scores.argmax(-1)

    options = {"model": served, "styles": bank, "stylizer": stylizer, "class_names": NAMES}
    options |= {"preprocessing": {"size": tiny.SIZE}}
    with pytest.raises(rads.RadsError, match=r"worked at first.*ConnectionError: down"):
        rads.predict(many, tmp_path, **options)
    state |= {"calls": 1000, "order": [0, 2, 1]}
    with pytest.raises(rads.UsageError, match=r"model\.probe"):
        rads.predict(many, tmp_path, **options)
    state["order"] = [0, 1, 2]
    summary = rads.predict(many, tmp_path, **options)
    assert (summary.reused > 0, summary.counts["error"], summary.counts.total()) == (True, 0, 37)


def test_probabilities_are_known_even_if_the_first_call_failed(gate, photos):
    calls = []

    def slow_to_start(views):
        calls.append(np.asarray(views))
        assert len(calls) > 1
        return np.asarray(jax.nn.softmax(on_host(views)))

    assert_alike(gate(slow_to_start).predict(photos), gate(on_host).predict(photos))


@pytest.mark.parametrize("seed", range(4))
def test_an_early_exit_agrees_with_the_full_vote_and_saves_work(gate, many, seed):
    seen, rng = [], np.random.default_rng(seed)
    weights = np.float32(np.eye(3) + rng.normal(0, 0.1, (3, 3)))
    options = {"min_agreement": [0.6, 0.3, 0.8, 1][seed], "seed": seed}

    def counted(views):
        seen.append(len(np.asarray(views)))
        return on_host(views) @ weights

    full = list(gate(counted, **options).predict(many))
    assert sum(seen) == 4 + 37 * 11
    seen.clear()
    early = list(gate(counted, early_exit=True, **options).predict(many))
    for row, other in zip(early, full, strict=True):
        assert (row.decision, row.label) == (other.decision, other.label)
        assert row.view_labels == other.view_labels[: len(row.styles)]
    assert sum(seen) < 4 + 37 * 11 or seed == 3
    alone = gate(counted, early_exit=True, batch_size=1, **options).predict(many)
    assert [row.votes for row in alone] == [row.votes for row in early]


def test_our_own_model_exits_early_with_no_more_compiling(gate, model, many, compilations):
    options = {"class_names": None, "min_agreement": 0.6}
    full, own = list(gate(model, **options).predict(many)), gate(model, early_exit=True, **options)
    list(own.predict(sorted(many.iterdir())[:2]))
    compilations.clear()
    early = list(own.predict(many))
    assert [(x.decision, x.label) for x in early] == [(x.decision, x.label) for x in full]
    assert min(len(row.styles) for row in early) == 6
    assert len(compilations) <= 3  # The scores of a batch of another length.


def test_a_command_imports_a_model_from_the_current_folder(
    saved, photos, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", [x for x in sys.path if x])
    (tmp_path / "my_colours.py").write_text(
        "import numpy\nnet = lambda x: 20 * numpy.array(x).mean((1, 2))"
    )
    (tmp_path / "names.txt").write_text("r\ng\nb\n")
    arguments = ["predict", photos, "--styles", saved / "bank.safetensors", "--size", 32]
    arguments += ["--stylizer", saved / "stylizer.safetensors", "--class-names", "names.txt"]

    def predict(model, *more):
        return run([*map(str, [*arguments, *more]), "--model", model, "--precision", "float32"])

    assert predict("my_colours:net", "--out", "a", "--min-agreement", 0.6, "--early-exit") == 0
    assert {row["label"] for row in tiny.read_rows(tmp_path / "a" / "decisions.csv")} <= set(NAMES)
    assert run(["rethreshold", "a", "--min-agreement", "1", "--out", "b"]) == 2
    assert predict("my_colours:nett", "--out", "b") == 2
    assert "AttributeError" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (nn.Dense(3), {}, "needs its variables"),
        (nn.Dense, {}, "is a class"),
        (3, {}, "must be callable"),
        (on_host, {"normalize": "0.5,0.5"}, "three means"),
        (on_host, {"normalize": [[0] * 3, [0] * 3]}, "positive"),
        (on_host, {"normalize": "124,116,104,58,57,57"}, "pixels from 0 to 1"),
        (on_host, {"class_names": ["name", *NAMES]}, "3 logits, and there are 4 class names"),
        (lambda x: 1 + on_host(x).argmax(-1), {}, "numbered from 0"),
        (on_host, {"preprocessing": {"side": 3}}, "has no side"),
        (on_host, {"early_exit": True}, "is for Algorithm 1"),
    ],
)
def test_wrong_models_and_options_are_named(gate, model, options, message):
    with pytest.raises(rads.UsageError, match=message):
        gate(model, **options)


def test_a_pytorch_model_s_normalisation_is_never_guessed(gate):
    nn = pytest.importorskip("torch").nn
    model = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
    with pytest.raises(rads.UsageError, match="--normalize"):
        gate(model)
    assert gate(model, normalize="none").class_names == tuple(NAMES)


def test_onnxruntime_is_told_to_send_no_telemetry(gate, tmp_path, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)  # So that it cannot start regardless.
    (tmp_path / "model.onnx").touch()
    with pytest.raises(rads.UsageError, match="needs onnxruntime"):
        gate(tmp_path / "model.onnx")
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
