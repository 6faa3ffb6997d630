"""The options of every command. Nothing heavy is imported, so `--help` is instant."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import rads_jax
from rads_jax.runtime import shipped


def _whole(least: int, most: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"must be from {least} to {most}, not {text}")
        return int(text)

    return number


def _share(text: str) -> float:
    try:
        if 0 <= float(text) <= 1:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"must be a number from 0 to 1, such as 0.6, not {text}")


def _process(text: str) -> tuple[int, int]:
    index, _, count = text.partition("/")
    if not (index.isdecimal() and count.isdecimal() and int(index) < int(count)):
        raise argparse.ArgumentTypeError(f"must be like 0/4, counting from 0, not {text}")
    return int(index), int(count)


# An option that is left out is not passed on, so each default lives in its job alone.
_SHARED: dict[str, dict[str, Any]] = {
    "--model": {
        "help": f"a model file, a ResNet's weights, or a name (default: {shipped.DEFAULT_MODEL})"
    },
    "--stylizer": {"help": f"a stylizer file (default: {shipped.DEFAULT_STYLIZER})"},
    "--num-styles": {
        "type": _whole(1, 1000),
        "metavar": "N",
        "help": "views of each image (default: 10)",
    },
    "--style-strength": {
        "type": _share,
        "metavar": "SHARE",
        "help": "0 keeps an image's own style (default: 1)",
    },
    "--size": {"type": _whole(16, 1024), "help": "the side of the resized images (default: 224)"},
    "--seed": {"type": _whole(0, 2**32 - 1), "help": "fixes the choice of styles (default: 0)"},
    "--precision": {
        "choices": ("auto", "float32", "bfloat16"),
        "help": "auto is bfloat16 where the hardware has it (default: auto)",
    },
}
_IMAGES = "an image, or a folder that is searched at any depth"
_FOLDER = "a new or empty folder; run the same command again to resume"
_RESTYLING = ("--stylizer", "--style-strength", "--seed", "--precision")


def parse(argv: Sequence[str]) -> dict[str, Any]:
    """The command and its options. `train` also gets `overrides`, from `--config.key=value`."""
    parser = _parser()
    namespace, rest = parser.parse_known_args([_with_home(word) for word in argv])
    options = vars(namespace)
    if options["command"] == "train":
        keys = argparse.ArgumentParser("rads train", usage=argparse.SUPPRESS, allow_abbrev=False)
        for flag in {word.partition("=")[0] for word in rest if word.startswith("--config.")}:
            keys.add_argument(flag, dest=flag.removeprefix("--config."), metavar="VALUE")
        overrides, rest = keys.parse_known_args(rest)
        options["overrides"] = vars(overrides)
    if rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    return options


def _with_home(word: str) -> str:
    """Shells leave the `~` of `--key=~/path` as it is."""
    flag, _, value = word.partition("=")
    if flag.startswith("--") and value.partition("/")[0] == "~":
        return f"{flag}={Path(value).expanduser()}"
    return word


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "rads",
        description="Tells when to trust an image classifier on pictures unlike its training data.",
        epilog="Exit codes: 0 done, 1 failed, 2 bad usage, 3 done with some error rows.",
    )
    parser.add_argument("--version", action="version", version=rads_jax.__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, *shared: str, among: Any = commands) -> Callable[..., Any]:
        sub = among.add_parser(
            name,
            help=summary,
            description=summary,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        group = sub.add_argument_group("more options")
        for flag in shared:
            group.add_argument(flag, **_SHARED[flag])
        return sub.add_argument

    add = command("demo", "Show accepting and abstaining on sample photographs.")
    add("--out", metavar="DIR", help="where to save the sheet (default: demo)")

    add = command(
        "predict", "Accept or abstain on every image.", "--model", "--num-styles", *_RESTYLING
    )
    add("images", metavar="IMAGES", help=_IMAGES)
    add("--out", metavar="DIR", required=True, help=_FOLDER)
    add("--styles", help="source images or a bank (default: the model's own)")
    add(
        "--min-agreement",
        type=_share,
        metavar="SHARE",
        help="of the votes, to accept (default: 0.6)",
    )
    add("--class-names", metavar="FILE", help="one name on each line (default: the model's own)")
    add("--batch-size", type=_whole(1, 65536), metavar="N", help="images in each compiled call")

    add = command(
        "styles", "Make a style bank from source images.", "--stylizer", "--size", "--precision"
    )
    add("images", metavar="IMAGES", nargs="+", help=f"{_IMAGES}; each folder given is a domain")
    add("--out", metavar="BANK", required=True, help="a new file")
    add(
        "--max-styles",
        type=_whole(1, 10**5),
        metavar="N",
        help="sampled from each domain (default: 256)",
    )

    add = command(
        "stylize", "Save restyled views of images.", "--num-styles", "--size", *_RESTYLING
    )
    add("images", metavar="IMAGES", help=_IMAGES)
    add("--out", metavar="DIR", required=True, help=_FOLDER)
    add("--styles", help=f"images or a bank (default: {shipped.DEFAULT_BANK})")

    add = command("inspect", "Verify a model, stylizer or bank, and print what it holds as JSON.")
    add("source", metavar="MODEL", help="a file or a name")
    add("--arrays", action="store_true", help="also list every array")

    data = commands.add_parser("data", help="Make data sets.")
    summary = "Make a TFDS data set from labelled images."
    add = command("prepare", summary, among=data.add_subparsers(required=True, metavar="COMMAND"))
    add("source", metavar="FOLDER_OR_ARCHIVE", help="class folders, or domains of class folders")
    add("--out", metavar="DIR", required=True, help="a new or empty folder")
    add("--benchmark", metavar="NAME", help="pacs, vlcs, office_home, office31 or visda")
    add("--layout", choices=("auto", "classes", "domains"), help="what the top folders are")
    add("--lists", metavar="DIR", help="PACS's official lists, for the validation split")
    add("--shrink", type=_whole(32, 8192), metavar="PIXELS", help="the longest short side to keep")

    add = command("train", "Train from a config. Change its values with --config.key=value.")
    add("--config", metavar="NAME[:OVERLAY]", required=True, help="a shipped name or a file")
    add("--workdir", metavar="DIR", required=True, help=_FOLDER)
    add("--distributed", action="store_true", help="join the other hosts of a TPU pod or Slurm job")
    add("--coordinator", metavar="HOST:PORT", help="elsewhere: where process 0 listens")
    add("--process", type=_process, metavar="I/N", help="with --coordinator: which process this is")

    add = command("check-stylizer", "Measure content kept and style moved.", "--model", *_RESTYLING)
    add("images", metavar="IMAGES", help="a folder with labels.csv: file, class_index")
    add("--styles", required=True, help="images whose styles are applied")
    add("--rounds", type=_whole(1, 1000), metavar="N", help="styles for each image (default: 1)")

    add = command(
        "import-adain", "Make a stylizer file from pytorch-AdaIN's weights. Needs PyTorch."
    )
    add("encoder", metavar="VGG", help="vgg_normalised.pth")
    add("decoder", metavar="DECODER", help="decoder.pth")
    add("--out", metavar="STYLIZER", required=True, help="a new file")
    return parser
