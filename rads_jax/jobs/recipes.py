"""The config of `vendor` and `adapt`: finding it by a recipe's name, and checking its values."""

from collections.abc import Mapping
from typing import Any

from flax.traverse_util import flatten_dict
from ml_collections import ConfigDict

from rads_jax.errors import UsageError
from rads_jax.jobs.features import VIEWS
from rads_jax.runtime.configs import check_rules, load_config, overlays
from rads_jax.runtime.files import PathLike

_CONFIG = "openset"


def load_recipe(
    config: PathLike | ConfigDict, overrides: Mapping[str, Any] | None = None
) -> ConfigDict:
    """A checked config. A bare overlay, such as `best`, stands for that of `openset`."""
    if not isinstance(config, ConfigDict):
        config, known = str(config), overlays(_CONFIG)
        if config not in known and not config.partition(":")[0].endswith((".py", _CONFIG)):
            raise UsageError(
                f"{config} is neither a recipe ({', '.join(known)}) nor a Python file."
            )
        config = load_config(f"{_CONFIG}:{config}" if config in known else config, overrides)
    if config.get("job") != "vendor":
        raise UsageError(f"This config is not one for vendor and adapt. Start from `{_CONFIG}`.")
    wanted, given = (flatten_dict(x.to_dict(), sep=".") for x in (load_config(_CONFIG), config))
    if missing := wanted.keys() - given.keys():
        raise UsageError(f"This config lacks {min(missing)}. Start from `{_CONFIG}`.")
    check_recipe(config)
    return config


def check_recipe(config: ConfigDict) -> None:
    """Raises `UsageError` for a value that is wrong whatever the images."""
    vendor, client = config.vendor, config.client
    rules = {
        "seed": (0 <= config.seed < 2**32, "from 0 to 2**32 - 1"),
        "data.size": (config.data.size in (0, *range(32, 1025)), "0, or from 32 to 1024"),
        "data.validation_share": (0 < config.data.validation_share <= 0.5, "above 0, up to 0.5"),
        "vendor.head_widths": (
            all(isinstance(x, int) and x > 0 for x in vendor.head_widths),
            "whole numbers above 0",
        ),
        "vendor.splice_share": (0 < vendor.splice_share < 1, "above 0 and below 1"),
        "client.method": (client.method in ("neighbours", "paper"), "neighbours or paper"),
    }
    for keys, least, most in (
        ("vendor.views client.views", 1, len(VIEWS)),
        ("vendor.batch_size client.batch_size", 2, 65_536),
        ("vendor.negatives_per_class client.neighbours", 1, 100),
        ("vendor.num_negatives client.steps checkpoint_every", 1, 10**7),
        ("vendor.pretraining_steps vendor.steps client.rounds data.max_per_class", 0, 10**7),
        ("vendor.negative_weight client.entropy_weight", 0, 100),
        ("vendor.backbone_rate client.backbone_rate vendor.operating_point", 0, 1),
        ("client.trusted_share client.threshold client.floor", 0, 1),
    ):
        rules |= {x: (least <= config[x] <= most, f"from {least} to {most}") for x in keys.split()}
    for key in ("vendor.learning_rate", "client.learning_rate"):
        rules[key] = (0 < config[key] <= 1, "above 0, up to 1")
    if vendor.head_widths or vendor.backbone_rate:
        rules["vendor.steps"] = (vendor.steps >= 1, "at least 1 for layers or a backbone to learn")
    check_rules(config, rules)
