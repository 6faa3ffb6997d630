"""What comes in the package, and where downloads go.

A shipped name always means the same weights. New weights get a new name.
"""

import os
from pathlib import Path

ASSETS = Path(__file__).parents[1] / "assets"

DEFAULT_MODEL = "timm/resnet50.tv_in1k"
DEFAULT_STYLIZER = "compact-vgg16-v1"
DEFAULT_BANK = "photos-vgg16-v1"
DEFAULT_SCORE, DEFAULT_THRESHOLD = "weighted", 0.6


def resolve(source: object) -> Path:
    """The file of a shipped name. Anything else is taken as a path."""
    name = str(source)
    return (
        ASSETS / f"{name}.safetensors" if name in (DEFAULT_STYLIZER, DEFAULT_BANK) else Path(name)
    )


def cache_dir() -> Path:
    """Where downloads and compiled programs are kept."""
    return Path(os.environ.get("RADS_CACHE") or "~/.cache/rads_jax").expanduser()
