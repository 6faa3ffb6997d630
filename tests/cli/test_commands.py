import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from PIL import Image

import rads_jax as rads
from rads_jax.cli.main import run
from rads_jax.runtime.journals import read_journal
from tests import tiny


@pytest.fixture
def small(saved):
    return ["--stylizer", saved / "stylizer.safetensors", "--precision", "float32"]


def rads_command(*arguments):
    return run(list(map(str, arguments)))


def test_importing_and_help_load_no_heavy_library_and_change_no_setting():
    program = """
import sys, rads_jax.cli.main, rads_jax
assert not {"jax", "numpy", "PIL"} & set(sys.modules)
import jax, jax._src.xla_bridge as bridge, os
before = dict(jax.config.values), dict(os.environ)
[getattr(rads_jax, name) for name in rads_jax.__all__]
assert not bridge.backends_are_initialized()
assert before == (dict(jax.config.values), dict(os.environ))
assert not {"torch", "tensorflow"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_styles_then_stylize_then_inspect(small, stylizer, photos, tmp_path, capsys):
    (tmp_path / "night").mkdir()
    Image.fromarray(tiny.images(1, seed=5)[0] // 3).save(tmp_path / "night" / "a.png")
    make = ["styles", photos, tmp_path / "night", "--out", tmp_path / "bank", "--size", 32, *small]
    assert rads_command(*make, "--max-styles", 4) == 0
    assert rads_command(*make) == 2
    bank = rads.load_bank(tmp_path / "bank")
    assert [bank.domain_names[i] for i in bank.domains] == ["photos"] * 4 + ["night"]
    assert (
        rads_command("styles", *photos.iterdir(), "--out", tmp_path / "loose", "--size", 32, *small)
        == 0
    )
    assert rads.load_bank(tmp_path / "loose").domain_names == ("files",)

    (photos / "empty.jpg").touch()
    out = photos / "restyled"
    restyle = ["stylize", photos, "--styles", tmp_path / "bank", "--out", out, "--size", 32, *small]
    assert rads_command(*restyle) == rads_command(*restyle) == 3
    assert [row["status"] for row in tiny.read_rows(out / "views.csv")] == ["done"] * 6 + ["error"]
    assert len(list(out.rglob("0*.png/*.png"))) == 5
    view = np.asarray(Image.open(out / "views" / "3.png" / "004.png")) / 255
    np.testing.assert_allclose(
        view, rads.stylize(stylizer, tiny.images(6)[3:4], bank[4])[0, 0], atol=0.003
    )

    capsys.readouterr()
    assert rads_command("inspect", tmp_path / "bank") == 0
    header = json.loads(capsys.readouterr().out)
    assert (header["format_version"], header["bank"]["domains"]) == (1, ["night", "photos"])
    assert rads_command("inspect", tmp_path / "bank", "--arrays") == 0
    assert "level4/std" in capsys.readouterr().out


def test_one_device_and_four_write_the_same_decisions(small, saved, photos, tmp_path):
    (photos / "text.jpg").write_text("not a picture")
    command = ["predict", photos, "--model", saved / "model.safetensors", *small, "--out"]
    output = tiny.finish(tiny.start(*command, tmp_path / "one"), code=3)
    assert "1 error" in output and "not calibrated" in output
    assert rads_command(*command, tmp_path / "four") == 3

    one, four = (tiny.read_rows(tmp_path / name / "decisions.csv") for name in ("one", "four"))
    assert ",".join(one[0]).startswith(
        "path,decision,label,agreement,plain_label,plain_confidence,reason"
    )
    for a, b in zip(one, four, strict=True):
        for column in ("plain_confidence", "score"):
            first, second = (float(row.pop(column) or 0) for row in (a, b))
            assert first == pytest.approx(second, abs=1e-5)
        assert a == b


def test_check_stylizer_finds_that_no_strength_changes_nothing(saved, small, model, photos, capsys):
    labels = np.asarray(
        model(
            np.stack([rads.load_image(photos / f"{i}.png", rads.Preprocessing()) for i in (0, 1)])
        )
    ).argmax(-1)
    (photos / "labels.csv").write_text(
        f"file,class_index\n0.png,{labels[0]}\n1.png,{(labels[1] + 1) % 3}\n"
    )
    command = ["check-stylizer", photos, "--styles", photos, "--model", saved / "model.safetensors"]
    assert rads_command(*command, *small, "--style-strength", 0, "--rounds", 2) == 0
    check = json.loads(capsys.readouterr().out)
    assert (check["views"], check["plain_top1"], check["top1"], check["style_moved"]) == (
        4,
        0.5,
        0.5,
        0,
    )


WRITERS = [
    *(
        f"{name} photos --out"
        for name in ("predict", "styles", "stylize", "vendor", "data prepare")
    ),
    "evaluate photos --model none --out",
    "calibrate photos --model none --review-budget 0.5 --out",
    "adapt none photos --out",
    "train --config folder_erm --workdir",
    "sweep --config study --workdir",
    "demo --out",
]


@pytest.mark.parametrize("command", WRITERS)
def test_a_read_only_output_is_found_before_any_work(command, photos, capsys, monkeypatch):
    monkeypatch.chdir(photos.parent)
    monkeypatch.setattr(os, "access", lambda *_: False)  # Root may write anywhere.
    assert run([*command.split(), "out"]) == 2
    assert "is read-only" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("command", "code", "message"),
    [
        ("predict nowhere --out out", 2, "nowhere does not exist"),
        ("predict photos --out photos/0.png/x", 2, "0.png is a file"),
        ("predict photos --out out --model photos/0.png", 1, "not a safetensors file"),
        ("predict photos --out out --min-agreement 60", 2, "from 0 to 1"),
        ("predict photos --out out --num-styles 0", 2, "from 1 up"),
        ("predict photos --out out --config.steps=1", 2, "unrecognized"),
        ("train --config decoder --workdir out --config.step 3", 2, "nearest is --config.steps"),
        *((f"{command} gs://bucket/out", 2, "gs:// is an address") for command in WRITERS),
        ("predict photos --out out --model modle.onnx", 2, "modle.onnx is not a file"),
        ("inspect nothing", 2, "neither a file nor"),
    ],
)
def test_mistakes_get_a_message_and_a_code(command, code, message, photos, capsys, monkeypatch):
    monkeypatch.chdir(photos.parent)
    with pytest.raises(SystemExit) as raised:
        sys.exit(run(command.split()))
    assert raised.value.code == code
    assert message in capsys.readouterr().err
    assert not (photos.parent / "out").exists()


def test_the_demo_accepts_a_clean_picture_and_abstains_on_a_degraded_one(tmp_path):
    assert "sheet.png" in tiny.finish(tiny.start("demo", "--out", tmp_path))
    rows = {
        row["path"].rpartition("/")[2]: row for row in tiny.read_rows(tmp_path / "decisions.csv")
    }
    assert (rows["coffee-clean.png"]["decision"], rows["coffee-clean.png"]["label"]) == (
        "accept",
        "espresso",
    )
    assert any(row["decision"] == "abstain" for name, row in rows.items() if "clean" not in name)
    assert Image.open(tmp_path / "sheet.png").width > 1000


@pytest.mark.slow
def test_a_killed_predict_loses_and_repeats_no_row(small, saved, photos, tmp_path):
    for i, pixels in enumerate(tiny.images(1500, seed=3)):
        Image.fromarray(pixels).save(photos / f"more{i}.png")
    command = ["predict", photos, "--model", saved / "model.safetensors", *small, "--out"]
    tiny.finish(tiny.start(*command, tmp_path / "unbroken"))
    for rows, number, code in [
        (50, signal.SIGKILL, -9),
        (400, signal.SIGTERM, 130),
        (800, signal.SIGKILL, -9),
    ]:
        process, journal = (
            tiny.start(*command, tmp_path / "killed"),
            tmp_path / "killed" / "unfinished.jsonl",
        )
        while process.poll() is None and sum(1 for _ in read_journal(journal)) < rows:
            time.sleep(0.02)
        process.send_signal(number)
        tiny.finish(process, code)
        assert not (tmp_path / "killed" / "decisions.csv").exists()
    tiny.finish(tiny.start(*command, tmp_path / "killed"))
    killed, unbroken = (tmp_path / name / "decisions.csv" for name in ("killed", "unbroken"))
    assert killed.read_bytes() == unbroken.read_bytes()
