from pathlib import Path

import pytest

import rads_jax as rads
from rads_jax.cli.arguments import parse
from rads_jax.runtime.configs import load_config
from rads_jax.runtime.method_files import load_method

CONFIGS = Path(__file__).parents[2] / "configs"


def test_overlays_and_overrides_apply_in_that_order():
    overrides = {"steps": "1_000", "data.crop": "1,1", "loss.relative": "true", "data.photos": "12"}
    config = load_config("decoder:paper", overrides)
    assert (config.design, config.steps, config.data.photos) == ("huang", 1000, "12")
    assert config.data.crop == (1.0, 1.0)
    assert config.loss.relative is True


def test_a_file_is_a_config(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from rads_jax.configs import decoder\n"
        "def get_config():\n"
        "    return decoder.get_config('smoke')\n"
    )
    assert load_config(str(tmp_path / "mine.py")).steps == 4

    with (tmp_path / "mine.py").open("a") as file:
        file.write("def get_config():\n    decoder.get_config().data.drawing_shar = 0\n")
    with pytest.raises(rads.UsageError, match='Did you mean "drawing_share"'):
        load_config(str(tmp_path / "mine.py"))

    (tmp_path / "mine.py").write_text("class Mine: ...\n")
    with pytest.raises(rads.UsageError, match=r"has no get_config\(\)"):
        load_config(f"{tmp_path}/mine.py:Mine")

    (tmp_path / "mine.py").write_text("import rads\n")
    with pytest.raises(rads.UsageError, match=r"mine\.py failed: ModuleNotFoundError"):
        load_config(str(tmp_path / "mine.py"))


def test_overrides_may_be_values_and_may_add_options():
    overrides = {"steps": 10, "data.root": Path("a"), "options.x": "0.4", "options.y": "soft"}
    config = load_config("folder_erm", overrides)
    assert (config.steps, config.data.root) == (10, "a")
    assert config.options.to_dict() == {"x": 0.4, "y": "soft"}


def test_the_home_folder_is_found_after_an_equals_sign():
    options = parse(["train", "--config=x", "--workdir=~/w", "--config.data.root=~/a=b"])
    assert options["workdir"] == str(Path.home() / "w")
    assert options["overrides"] == {"data.root": str(Path.home() / "a=b")}


@pytest.mark.parametrize(
    ("spec", "overrides", "message"),
    [
        ("decodr", {}, r"shipped config \(decoder, figure5, folder_erm"),
        ("decoder:fast", {}, "It has: paper"),
        (
            "decoder",
            {"optimiser.learning_rate": "1"},
            "nearest is --config.optimizer.learning_rate",
        ),
        ("decoder", {"steps": "many"}, "a value like"),
        ("decoder", {"steps": "1.5"}, "a value like"),
        ("decoder", {"compact.widths": "8"}, "a value like"),
    ],
)
def test_mistakes_are_named(spec, overrides, message):
    with pytest.raises(rads.UsageError, match=message):
        load_config(spec, overrides)


@pytest.mark.parametrize(
    ("spec", "recipe"),
    [
        ("pacs_erm:paper", (128, 3000, 0.1, False)),
        ("vlcs_erm:paper", (128, 2000, 0.01, False)),
        ("pacs_nss:paper", (16, 3000, 0.01, False)),
        ("office_home_nss:paper", (16, 2000, 0.01, False)),
        ("pacs_erm:paper_multi", (64, 6000, 5e-3, True)),
        ("vlcs_nss:paper_multi", (16, 6000, 1e-3, True)),
    ],
)
def test_the_paper_s_recipes(spec, recipe):
    config = load_config(spec)
    optimizer = config.optimizer
    assert (config.batch_size, config.steps, optimizer.learning_rate, config.frozen_norm) == recipe
    assert (optimizer.name, optimizer.momentum, config.average_from) == ("sgd", 0, 1)
    assert config.nss.consistency_weight == (5 if "pacs" in spec else 2)


@pytest.mark.parametrize(
    "path",
    sorted(x for end in ("erm", "nss", "rsc", "sagnet") for x in CONFIGS.glob(f"*_{end}.py")),
    ids=lambda path: path.stem,
)
def test_each_classifier_config_is_what_its_name_says(path):
    benchmark, _, method = path.stem.replace("_rsc_nss", "_nss").rpartition("_")
    for overlay in ("", "paper", "paper_multi", "cpu", "smoke"):
        config = load_config(f"{path.stem}:{overlay}")
        assert (config.data.benchmark or "folder") == benchmark
        assert type(load_method(config)[0]).__name__.lower() == method
