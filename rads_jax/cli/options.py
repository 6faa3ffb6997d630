"""Types of values, and the options that several commands have."""

import argparse
from collections.abc import Callable
from typing import Any

from rads_jax.runtime import shipped


def whole(least: int, most: int) -> Callable[[str], int]:
    """The type of a whole number within these bounds."""

    def number(text: str) -> int:
        if not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"must be from {least} to {most}, not {text}")
        return int(text)

    return number


def share(text: str) -> float:
    """A number from 0 to 1."""
    try:
        if 0 <= float(text) <= 1:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"must be a number from 0 to 1, such as 0.6, not {text}")


def part(text: str) -> tuple[int, int]:
    """One of several, written `I/N`."""
    index, _, count = text.partition("/")
    if not (index.isdecimal() and count.isdecimal() and int(index) < int(count)):
        raise argparse.ArgumentTypeError(f"must be like 0/4, counting from 0, not {text}")
    return int(index), int(count)


# An option that is left out is not passed on, so each default lives in its job alone.
SHARED: dict[str, dict[str, Any]] = {
    "--model": {
        "help": f"a model file, a ResNet's weights, or a name (default: {shipped.DEFAULT_MODEL})"
    },
    "--config": {
        "metavar": "NAME",
        "help": "a recipe (default, best, paper, paper_trained, smoke) or a file",
    },
    "--stylizer": {"help": f"a stylizer file (default: {shipped.DEFAULT_STYLIZER})"},
    "--num-styles": {
        "type": whole(0, 1000),
        "metavar": "N",
        "help": "views of each image (default: 10)",
    },
    "--style-strength": {
        "type": share,
        "metavar": "SHARE",
        "help": "0 keeps an image's own style (default: 1)",
    },
    "--size": {
        "type": whole(16, 1024),
        "help": "the side of the resized images (default: the model's own, or 224)",
    },
    "--crop": {
        "type": lambda text: share(text) or None,
        "metavar": "SHARE",
        "help": "keep the central square with this share of the shorter side; 0 keeps it all",
    },
    "--interpolation": {"choices": ("bilinear", "bicubic"), "help": "the filter for resizing"},
    "--normalize": {
        "metavar": "HOW",
        "help": "for a model that does not do it itself: imagenet, or three means and three "
        "deviations between commas (default: none)",
    },
    "--policy": {"help": "a file from `rads calibrate`, in place of a score and a threshold"},
    "--no-review": {
        "dest": "review",
        "action": "store_false",
        "help": "write no review page, and keep no small copies of the images",
    },
    "--seed": {"type": whole(0, 2**32 - 1), "help": "fixes every random choice (default: 0)"},
    "--styles": {"help": "source images or a bank (default: the model's own)"},
    "--score": {
        "metavar": "NAME",
        "help": "agreement, confidence, soft, fused or weighted "
        f"(default: {shipped.DEFAULT_SCORE})",
    },
    "--threshold": {
        "type": share,
        "metavar": "T",
        "help": f"the least score to accept (default: {shipped.DEFAULT_THRESHOLD})",
    },
    "--min-agreement": {
        "type": share,
        "metavar": "SHARE",
        "help": "in place of those two, the paper's rule: the least share of the votes",
    },
    "--class-names": {"metavar": "FILE", "help": "one on each line (default: the model's own)"},
    "--batch-size": {"type": whole(1, 65536), "metavar": "N", "help": "images in each XLA call"},
    "--precision": {
        "choices": ("auto", "float32", "bfloat16"),
        "help": "auto is bfloat16 where the hardware has it (default: auto)",
    },
}
