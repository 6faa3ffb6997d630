import pytest

import rads_jax as rads
from rads_jax.runtime.configs import load_config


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


@pytest.mark.parametrize(
    ("spec", "overrides", "message"),
    [
        ("decodr", {}, r"shipped config \(decoder, folder_erm"),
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
