import json
import random
import re
import shutil
import signal
import socket
import time
from pathlib import Path

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

import rads_jax as rads
from rads_jax.jobs.inspect import inspect
from rads_jax.runtime.journals import read_journal
from tests import tiny

pytestmark = pytest.mark.usefixtures("standard_promotion")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tiny.labelled(tmp_path_factory.mktemp("data"), domains=("a", "b", "c"))


@pytest.fixture(scope="module")
def settings(saved, root):
    return {
        "data.root": str(root),
        "data.sources": "a,b",
        "data.max_per_class": "0",
        "model": str(saved / "model.safetensors"),
        "stylizer": str(saved / "stylizer.safetensors"),
        "optimizer.learning_rate": "3e-3",
        "nss.num_styles": "2",
    }


def train(settings, workdir, more=None, **options):
    config = rads.load_config("folder_erm:smoke", settings | (more or {}))
    return rads.train(config, workdir, **options)


def start(settings, workdir, *more, devices=1):
    flags = [f"--config.{key}={value}" for key, value in settings.items()]
    command = ["train", "--config", "folder_erm:smoke", "--workdir", workdir, *flags, *more]
    return tiny.start(*command, devices=devices)


def weights(workdir):
    return jax.device_get(rads.load_model(workdir / "model.safetensors").variables)


def assert_close(a, b):
    jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, atol=2e-4), weights(a), weights(b))


@pytest.fixture(scope="module")
def finished(settings, tmp_path_factory, standard_promotion):
    workdir = tmp_path_factory.mktemp("finished")
    train(settings, workdir)
    return workdir


@pytest.mark.parametrize(
    "method",
    ["erm", "nss", *(pytest.param(x, marks=pytest.mark.slow) for x in ("rsc", "sagnet", "own"))],
)
def test_each_method_learns(settings, tmp_path, method):
    more = {"steps": "120", "batch_size": "16", "log_every": "20", "checkpoint_every": "120"}
    more |= {"frozen_stages": "1", "frozen_norm": "false", "average_from": "0.8"}
    if method == "own":
        page = (Path(__file__).parents[2] / "docs" / "methods.md").read_text()
        (tmp_path / "mixup.py").write_text(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0])
        method = f"{tmp_path}/mixup.py:Mixup"
    more |= {"nss.enabled": "true"} if method == "nss" else {"method": method}
    results = train(settings, tmp_path / "w", more).results
    assert results["targets"]["pooled"]["accuracy"] >= 0.8
    assert str(tmp_path.parent).encode() not in (tmp_path / "w/model.safetensors").read_bytes()


def test_the_workdir_holds_a_model_that_is_ready_to_use(finished, settings, root):
    model = rads.load_model(finished / "model.safetensors")
    assert model.class_names == ("across", "down", "grid")
    assert (model.bank.domain_names, len(model.bank)) == (("a", "b"), 32)
    assert rads.Gate(finished / "model.safetensors").stylizer.name == "tiny"
    assert inspect(finished / "model.safetensors")[0]["training"]["data"]["sources"] == ["a", "b"]
    assert json.loads((finished / "config.json").read_text())["data"]["root"] == str(root)
    (environment,) = read_journal(finished / "environment.jsonl")
    assert (environment["devices"], environment["versions"]["jax"]) == (4, jax.__version__)

    paths = sorted(root.glob("c/*/*"))
    logits = model(np.stack([rads.load_image(path, model.preprocessing) for path in paths]))
    right = [
        model.class_names[i] == p.parent.name for i, p in zip(logits.argmax(-1), paths, strict=True)
    ]
    results = json.loads((finished / "results.json").read_text())
    assert results["targets"]["domains"]["c"]["accuracy"] == np.mean(right)


def test_neither_target_labels_nor_the_data_s_form_change_the_model(
    finished, settings, root, tmp_path
):
    shutil.copytree(root, tmp_path / "data")
    (tmp_path / "data/c/across").rename(tmp_path / "data/c/aardvark")
    (tmp_path / "data/c/down").rename(tmp_path / "data/c/across")
    rads.prepare(tmp_path / "data", tmp_path / "prepared")
    trained = train(settings, tmp_path / "w", {"data.root": str(tmp_path / "prepared")})
    assert trained.model.read_bytes() == (finished / "model.safetensors").read_bytes()
    assert trained.results["targets"]["pooled"]["of_other_classes"] == 10


def test_a_changed_run_is_refused(finished, settings, root, tmp_path):
    shutil.copytree(root, tmp_path / "data")
    shutil.copy(root / "c/down/0.png", tmp_path / "data/a/down/0.png")
    for key, value, name in [
        ("seed", "1", "seed"),
        ("max_styles", "5", "max_styles"),
        ("data.root", str(tmp_path / "data"), "data.fingerprint"),
    ]:
        with pytest.raises(rads.UsageError, match=f"config.{name} was"):
            train(settings, finished, {key: value})


def test_a_rerun_may_change_what_decides_no_weight(finished, settings, tmp_path):
    shutil.copytree(finished, tmp_path / "w")
    train(settings, tmp_path / "w", {"data.targets": "", "log_every": 1, "rsc.muted": 0.5})
    for name in ("model.safetensors", "results.json"):
        assert (tmp_path / "w" / name).read_bytes() == (finished / name).read_bytes()


def test_a_rerun_keeps_a_model_file_with_its_weights_and_mends_another(
    finished, settings, tmp_path
):
    path = shutil.copytree(finished, tmp_path / "w") / "model.safetensors"
    whole, model = path.read_bytes(), rads.load_model(path)
    rads.save_model(model, path, model.bank, training={"of": "an earlier release"})
    earlier = path.read_bytes()
    assert train(settings, path.parent, {"data.targets": ""}).model.read_bytes() == earlier != whole
    path.write_bytes(whole[:-9])
    assert train(settings, path.parent, {"data.targets": ""}).model.read_bytes() == whole


def test_the_record_has_the_keys_of_format_1(finished):
    """With another key, every stored workdir would be refused as a different run."""
    stored = Path(__file__).parents[1] / "runtime/stored/v1-rads-run.json"
    old, new = (json.loads(path.read_text()) for path in (stored, finished / "rads-run.json"))
    assert flatten_dict(old).keys() == flatten_dict(new).keys()


def test_a_broken_method_is_named_and_leaves_the_workdir_free(finished, settings, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import rads_jax as rads\n"
        "class Bare(rads.Method):\n"
        "    def loss(self, model, batch, key):\n"
        "        return batch.images.mean()\n"
    )
    with pytest.raises(rads.UsageError, match="must return a scalar and a dict"):
        train(settings, tmp_path / "w", {"method": f"{tmp_path}/mine.py:Bare"})
    trained = train(settings, tmp_path / "w")
    assert trained.model.read_bytes() == (finished / "model.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"optimizer.momentum": "0.9"}, "momentum must be 0 with adam"),
        ({"nss.style_spread": "-1"}, "style_spread must be from 0 up"),
        ({"options.muted": "0.5"}, "for a method of your own"),
        ({"data.root": ""}, "data.root must be a folder"),
        ({"method": "nss"}, "set --config.nss.enabled=true"),
        ({"batch_size": "6"}, "multiple of 4"),
        ({"average_from": "2"}, "average_from must be from 0 to 1"),
        ({"augment.flip": "-1"}, "augment.flip must be from 0 to 1"),
        ({"nss.enabled": "true", "nss.num_styles": "40"}, "there are only 32"),
    ],
)
def test_mistakes_are_named_before_anything_is_written(settings, tmp_path, more, message):
    with pytest.raises(rads.UsageError, match=message):
        train(settings, tmp_path / "w", more)
    assert not (tmp_path / "w").exists()


@pytest.mark.slow
def test_a_checkpoint_from_four_devices_resumes_on_one(finished, settings, tmp_path):
    def stop(task, step, _):
        if (task, step) == ("Training", 3):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(settings, tmp_path, progress=stop)
    output = tiny.finish(start(settings, tmp_path))
    for line in (
        "of a, b: across 16, down 16",
        "Resuming after step 2",
        "Step 4: loss",
        "source v",
    ):
        assert output.count(line) == 1
    assert [line["devices"] for line in read_journal(tmp_path / "environment.jsonl")] == [4, 1]
    assert_close(tmp_path, finished)


def two_processes(settings, workdirs, second=None):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    return [
        start(own, workdirs[i], "--coordinator", address, "--process", f"{i}/2", devices=2)
        for i, own in enumerate([settings, settings | (second or {})])
    ]


@pytest.mark.slow
def test_two_processes_match_one_and_only_the_first_writes(finished, settings, tmp_path):
    for process in two_processes(settings, [tmp_path / "0", tmp_path / "1"]):
        tiny.finish(process)
    assert not (tmp_path / "1").exists()
    assert_close(tmp_path / "0", finished)
    assert (tmp_path / "0/results.json").read_text() == (finished / "results.json").read_text()


@pytest.mark.slow
def test_two_processes_stop_resume_and_fail_together(settings, root, tmp_path):
    more = {"steps": "150", "nss.enabled": "true", "frozen_norm": "false", "accumulate": "2"}
    more |= {"optimizer.name": "sgd", "optimizer.learning_rate": "1e-4", "checkpoint_every": "75"}
    workdirs = [tmp_path / "0", tmp_path / "1"]
    processes = two_processes(settings | more, workdirs)
    wait_for_step(processes[0], workdirs[0], 4)
    processes[1].terminate()
    for process in processes:
        tiny.finish(process, 130)
    for process in two_processes(settings | more, workdirs):
        tiny.finish(process)
    train(settings, tmp_path / "alone", more)
    assert_close(workdirs[0], tmp_path / "alone")

    lead, other = two_processes(settings, workdirs)
    assert "holds a different run" in tiny.finish(lead, 2)
    assert "Another process stopped" in tiny.finish(other, 1)

    shutil.copytree(root, tmp_path / "copy")
    (tmp_path / "copy/c/down/0.png").unlink()
    for process in two_processes(settings, workdirs, {"data.root": tmp_path / "copy"}):
        assert "The processes differ" in tiny.finish(process, 2)


@pytest.mark.slow
def test_one_process_may_take_much_longer_to_compile(finished, settings, tmp_path):
    (tmp_path / "late.py").write_text(
        "import time, jax, rads_jax as rads\n"
        "class Late(rads.ERM):\n"
        "    def loss(self, *arguments):\n"
        "        time.sleep(40 * jax.process_index())\n"
        "        return super().loss(*arguments)\n"
    )
    late = settings | {"method": f"{tmp_path / 'late.py'}:Late"}
    for process in two_processes(late, [tmp_path / "0", tmp_path / "1"]):
        tiny.finish(process)
    assert_close(tmp_path / "0", finished)


def wait_for_step(process, workdir, step):
    log = workdir / "metrics.jsonl"
    while process.poll() is None and all(line["step"] < step for line in read_journal(log)):
        time.sleep(0.01)


@pytest.mark.slow
def test_runs_killed_at_any_moment_end_where_an_unbroken_one_does(settings, tmp_path):
    settings = settings | {"steps": "400", "log_every": "3", "checkpoint_every": "10"}
    settings |= {"method": "sagnet", "nss.enabled": "true", "frozen_norm": "false"}
    unbroken, killed, rng = tmp_path / "unbroken", tmp_path / "killed", random.Random(0)
    tiny.finish(start(settings, unbroken))
    for step in (3, 60, 130, 200, 270, 400):
        process = start(settings, killed)
        wait_for_step(process, killed, step)
        time.sleep(rng.uniform(0, 0.2))
        process.kill()
        tiny.finish(process, -signal.SIGKILL)
    tiny.finish(start(settings, killed))
    for name in ("model.safetensors", "metrics.jsonl", "results.json"):
        assert (killed / name).read_bytes() == (unbroken / name).read_bytes()
