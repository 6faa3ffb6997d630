"""From labelled or unlabelled images to a policy, and on to decisions."""

import json
import re
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image

import rads_jax as rads
from rads_jax.cli.main import run
from tests import tiny

NAMES = ("across", "down")
STORED = Path(__file__).parents[1] / "runtime" / "stored"
CALLS = []


def by_stripes(views):
    """Whether a picture varies more from side to side or from top to bottom."""
    grey = np.asarray(views).mean(-1)
    CALLS.append(len(grey))
    varies = np.stack([grey.mean(1).std(-1), grey.mean(2).std(-1)], -1)
    return 4 * np.log(varies + 1e-3) + np.float32([0.1, 0])  # Or rounding would decide a grid.


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Stripes, of which every tenth is a grid that could be taken for either class."""
    root, rng = tmp_path_factory.mktemp("stripes"), np.random.default_rng(0)
    for label, name in enumerate(NAMES):
        (root / name).mkdir()
        for i in range(40):
            Image.fromarray(tiny.stripes(label if i % 10 else 2, rng)).save(
                root / name / f"{i}.png"
            )
    return root


@pytest.fixture(scope="module")
def parts(stylizer, bank):
    return {"styles": bank, "stylizer": stylizer}


@pytest.fixture(scope="module")
def calibrate(root, parts):
    own = {"class_names": NAMES, "preprocessing": {"size": 32}, "num_styles": 4}
    return lambda images=root, model=by_stripes, **options: rads.calibrate(
        images, model, **parts | own | options
    )


@pytest.fixture(scope="module")
def policy(calibrate, tmp_path_factory):
    path = tmp_path_factory.mktemp("policy") / "policy.json"
    assert calibrate(max_error=0.15, out=path) == rads.load_policy(path)
    assert list(path.parent.iterdir()) == [path]
    return path


def test_a_policy_accepts_what_it_counted_and_supplies_the_options(policy, root, parts, tmp_path):
    loaded = rads.load_policy(policy)
    measured = loaded.measured
    assert measured["accepted"] == max(x["accepted"] for x in measured["scores"].values() if x)
    assert (list(measured["scores"]), measured["images"]) == (list(rads.SCORES), 80)
    assert (loaded.health["warnings"], measured["bound"] <= 0.15) == ([], True)

    summary = rads.predict(root, tmp_path / "p", model=by_stripes, policy=policy, **parts)
    accepted = [x for x in tiny.read_rows(summary.table) if x["decision"] == "accept"]
    assert 80 > len(accepted) == measured["accepted"]
    assert sum(x["label"] not in x["path"] for x in accepted) == measured["errors"]
    assert "only for images drawn like the 80" in summary.promise
    metrics = rads.evaluate(root, tmp_path / "e", by_stripes, policy=policy, **parts)
    assert metrics["decisions"]["coverage"] == len(accepted) / 80


def test_checking_a_promise_counts_other_classes_as_wrong(policy, root, parts, tmp_path):
    folder = shutil.copytree(root, tmp_path / "in")
    (folder / "down").rename(folder / "diagonal")
    metrics = rads.evaluate(folder, tmp_path / "e", by_stripes, policy=policy, **parts)
    assert (metrics["images"], metrics["decisions"]["accuracy"] < 0.6) == (80, True)
    assert "above the policy's target" in metrics["notes"][-1]


def test_a_budget_counts_the_images_that_cannot_be_judged(calibrate, root, tmp_path):
    folder = shutil.copytree(root, tmp_path / "in")
    for i in range(30):
        (folder / f"cut{i}.png").write_text(str(i))
    with pytest.raises(rads.RadsError, match="30 of them are blank or cannot be judged"):
        calibrate(folder, review_budget=0.25)


def test_a_policy_is_refused_by_any_other_gate(policy, parts, bank):
    def twin(views):
        return 2 * by_stripes(views)

    twin.__qualname__ = by_stripes.__qualname__
    for change, difference in [
        ({"model": twin}, "model.probe"),
        ({"styles": bank[1:]}, "styles.count was 12"),
        ({"stylizer": tiny.stylizer().replace(name="x")}, "stylizer.name"),
        ({"num_styles": 5}, "num_styles was 4 and is now 5"),
        ({"preprocessing": {"crop": 0.9}}, "model.crop"),
        ({"normalize": "imagenet"}, "model.normalize"),
        ({"class_names": NAMES[::-1]}, "model.class_names"),
        ({"threshold": 0.5}, "its own score and threshold"),
    ]:
        with pytest.raises(rads.UsageError, match=difference):
            rads.Gate(**{"model": by_stripes, "policy": policy} | parts | change)


def test_a_damaged_policy_is_refused_or_loads_unchanged(policy, tmp_path):
    rng, good, copy = np.random.default_rng(0), policy.read_bytes(), tmp_path / "copy.json"
    refused = 0
    for _ in range(200):
        at = rng.integers(len(good))
        copy.write_bytes(
            good[:at] + rng.choice([b"", b"7", b"\xff"]) + good[at + 1 :] * rng.integers(2)
        )
        try:
            assert rads.load_policy(copy) == rads.load_policy(policy)
        except rads.RadsError:
            refused += 1
    assert refused > 100
    copy.write_text(good.decode().replace("\n", "\r\n"), encoding="utf-8-sig", newline="")
    assert rads.load_policy(copy) == rads.load_policy(policy)
    copy.write_text(json.dumps(json.loads(good) | {"format_version": 2}))
    with pytest.raises(rads.RadsError, match="Upgrade"):
        rads.load_policy(copy)


def test_a_policy_of_version_1_still_decides():
    policy = rads.load_policy(STORED / "v1-policy.json")
    files = {
        "model": STORED / "v1-model.safetensors",
        "stylizer": STORED / "v1-stylizer.safetensors",
    }
    gate = rads.Gate(**files, policy=policy)
    assert (gate.score, gate.num_styles, policy.target["review_budget"]) == ("confidence", 3, 0.5)
    with pytest.raises(rads.UsageError, match="precision was float32"):
        rads.Gate(**files, policy=policy, precision="bfloat16")


def test_what_cannot_be_certified_says_what_can_and_needs_no_second_pass(calibrate, tmp_path):
    out = tmp_path / "policy.json"
    with pytest.raises(
        rads.RadsError, match=r"100 rules tried, that takes 757 accepted"
    ) as refusal:
        calibrate(max_error=0.01, out=out)
    assert not out.exists()
    CALLS.clear()
    least = float(re.search(r"--max-error (.*)\.$", str(refusal.value))[1])
    assert least - 0.001 < calibrate(max_error=least, out=out).measured["bound"] <= least
    assert sum(CALLS) == 4 + 32 * 5  # The probe and the test of colours.


def test_copies_are_no_evidence_and_other_classes_count_as_wrong(calibrate, root, tmp_path):
    folder = shutil.copytree(root, tmp_path / "in")
    shutil.copytree(root / "down", folder / "down" / "again")
    (folder / "down" / "cut.png").write_bytes(b"\x89PNG")
    (folder / "diagonal").mkdir()
    for i in range(3):
        Image.fromarray(tiny.stripes(0, np.random.default_rng(9 + i))).save(
            folder / "diagonal" / f"{i}.png"
        )
    measured = calibrate(folder, max_error=0.3, layout="classes").measured
    assert (measured["images"], measured["unjudged"]) == (83, 1)
    assert measured["errors"] >= 3
    shutil.copy(root / "down" / "1.png", folder / "across" / "twin.png")
    with pytest.raises(rads.UsageError, match="one image in two classes"):
        calibrate(folder, max_error=0.3, layout="classes")


def test_broken_parts_fail_the_health_check_although_every_vote_agrees(calibrate, stylizer, bank):
    wild = stylizer.replace(variables=jax.tree.map(lambda x: 0 * x + 3, stylizer.variables))
    for broken, message in [
        ({"model": lambda x: np.tile([9.0, 0.0], (len(x), 1))}, "answers across for every image"),
        ({"styles": bank[[0] * 4]}, "views are all alike"),
        ({"style_strength": 0.0}, "views are all alike"),
        ({"stylizer": wild}, "do not show the image"),
    ]:
        with pytest.raises(rads.RadsError, match=message):
            calibrate(review_budget=0.5, **broken)
    assert calibrate(max_error=0.2, styles=bank[[0] * 4], score="confidence").score == "confidence"


def test_a_task_of_colours_gets_a_warning(calibrate):
    policy = calibrate(model=tiny.brightest_channel, class_names=None, review_budget=0.5)
    assert "Colour seems to define the class" in policy.health["warnings"][0]


def test_saved_votes_are_decided_again_as_a_new_run_would_be(saved, root, tmp_path, capsys):
    gate = ["--model", saved / "model.safetensors", "--stylizer", saved / "stylizer.safetensors"]
    gate += ["--precision", "float32"]
    images, policy = shutil.copytree(root, tmp_path / "in"), tmp_path / "policy.json"
    (images / "cut.png").write_text("?")

    def rads_command(*arguments):
        return run(list(map(str, arguments)))

    budget = "--review-budget", 0.3, "--score", "confidence", "--out", policy
    assert rads_command("calibrate", images, *gate, *budget) == 3
    assert "at most 30% of the images need review" in capsys.readouterr().out
    rules = {"policy": ["--policy", policy], "votes": ["--min-agreement", 0.9], "default": []}
    for name, rule in rules.items():
        assert rads_command("predict", images, *gate, *rule, "--out", tmp_path / name) == 3
    abstained = [
        x["decision"] == "abstain" for x in tiny.read_rows(tmp_path / "policy" / "decisions.csv")
    ]
    assert 0 < sum(abstained) == rads.load_policy(policy).measured["abstained"] < 0.3 * 80
    shutil.rmtree(images)
    for name in ("policy", "votes"):
        again = tmp_path / f"{name} again"
        assert rads_command("rethreshold", tmp_path / "default", *rules[name], "--out", again) == 3
        assert (again / "decisions.csv").read_text() == (
            tmp_path / name / "decisions.csv"
        ).read_text()
    assert rads_command("rethreshold", tmp_path / "default", "--out", tmp_path / "default") == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Give one target"),
        ({"max_error": 0.1, "review_budget": 0.1}, "Give one target"),
        ({"max_error": 5}, "as 0.05 is for 5%"),
        ({"max_error": 0.1, "threshold": 0.5}, "Leave threshold out"),
        ({"review_budget": 0.01}, "about 299 would be enough"),
    ],
)
def test_wrong_targets_are_named(calibrate, options, message):
    with pytest.raises(rads.RadsError, match=message):
        calibrate(**options)
