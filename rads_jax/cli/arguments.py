"""The options of every command. Nothing heavy is imported, so `--help` is instant."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import rads_jax
from rads_jax.cli.options import SHARED, part, share, whole
from rads_jax.runtime import shipped

_IMAGES = "an image, or a folder that is searched at any depth"
_FOLDER = "a new or empty folder; run the same command again to resume"
_CHANGE = "Change its config with --config.key=value."
_RESTYLING = ("--stylizer", "--style-strength", "--seed", "--precision")
_RULE = ("--policy", "--score", "--threshold", "--min-agreement")
_VOTING = (
    *("--styles", "--num-styles", "--class-names", "--size", "--crop", "--interpolation"),
    *("--normalize", *_RESTYLING, "--batch-size"),
)
_GATE = (*_RULE, *_VOTING, "--no-review")
_MODEL = "a model file, an ONNX file, module:attribute, or a name"
_BENCHMARKS = "pacs, vlcs, office_home, office31 or visda"
_LAYOUTS = ("auto", "classes", "domains")


def parse(argv: Sequence[str]) -> dict[str, Any]:
    """The command and its options. `--config.key=value` goes into `overrides`."""
    parser = _parser()
    namespace, rest = parser.parse_known_args([_with_home(word) for word in argv])
    options = vars(namespace)
    if options["command"] in ("train", "sweep", "vendor", "adapt"):
        keys = argparse.ArgumentParser("rads", usage=argparse.SUPPRESS, allow_abbrev=False)
        for flag in {word.partition("=")[0] for word in rest if word.startswith("--config.")}:
            keys.add_argument(flag, dest=flag.removeprefix("--config."), metavar="VALUE")
        overrides, rest = keys.parse_known_args(rest)
        options["overrides"] = vars(overrides)
    if options["command"] in ("predict", "evaluate", "calibrate"):
        resizing = {x: options.pop(x) for x in ("size", "crop", "interpolation") if x in options}
        options |= {"preprocessing": resizing} if resizing else {}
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
            group.add_argument(flag, **SHARED[flag])
        return sub.add_argument

    add = command("demo", "Show accepting and abstaining on sample photographs.")
    add("--out", metavar="DIR", help="where to save the sheet (default: demo)")

    add = command("predict", "Accept or abstain on every image.", *_GATE)
    add("images", metavar="IMAGES", help=_IMAGES)
    add("--model", help=f"{_MODEL} (default: {shipped.DEFAULT_MODEL})")
    add("--out", metavar="DIR", required=True, help=_FOLDER)
    add("--early-exit", action="store_true", help="with --min-agreement: skip needless votes")

    add = command("calibrate", "Find a score and a threshold with a guarantee.", *_VOTING)
    add("images", metavar="IMAGES", help="like those to come; for --max-error, in class folders")
    add("--model", required=True, help=_MODEL)
    add("--out", metavar="POLICY", required=True, help="a new file")
    for flag, what in (
        ("--max-error", "the most that may be wrong among the accepted images"),
        ("--review-budget", "or else, without labels, the most that may be abstained on"),
        ("--significance", "the most probability that the promise is false (default: 0.05)"),
    ):
        add(flag, type=share, metavar="SHARE", help=what)
    add("--score", metavar="NAME", help="the only score to try")
    add("--domains", metavar="A,B", help="default: those that the model was not trained on")
    add("--layout", choices=_LAYOUTS, help="what the top folders are")

    add = command("rethreshold", "Decide again from saved votes, with no inference.", *_RULE)
    add("results", metavar="RESULTS", help="the --out of `rads predict`")
    add("--out", metavar="DIR", required=True, help="a new or empty folder")

    add = command("evaluate", "Measure how well each score abstains on labelled images.", *_GATE)
    add("labelled", metavar="LABELLED", help="class folders, domains of them, or a data set")
    add("--model", required=True, help=_MODEL)
    add("--out", metavar="DIR", required=True, help=_FOLDER)
    add("--variant", metavar="NAME", help="original (default), wikiart, severity-N, or like fog-3")
    add("--paintings", metavar="STYLES", help="for wikiart: images or a bank")
    add("--variant-stylizer", metavar="FILE", help="for wikiart, in place of the fixed one")
    add("--frost", metavar="DIR", help="photographs of frost; without them it is left out")
    add("--every-corruption", action="store_true", help="all for each image, not one in turn")
    add("--domains", metavar="A,B", help="default: those that the model was not trained on")
    add("--benchmark", metavar="NAME", help=_BENCHMARKS)
    add("--layout", choices=_LAYOUTS, help="what the top folders are")
    for flag, what in (
        ("--max-images", "in all"),
        ("--per-class", "of each class"),
        ("--per-class-and-domain", "of each class in each domain"),
    ):
        add(flag, type=whole(1, 10**9), metavar="N", help=f"sample at most so many {what}")

    add = command(
        "styles", "Make a style bank from source images.", "--stylizer", "--size", "--precision"
    )
    add("images", metavar="IMAGES", nargs="+", help=f"{_IMAGES}; each folder given is a domain")
    add("--out", metavar="BANK", required=True, help="a new file")
    add(
        "--max-styles",
        type=whole(1, 10**5),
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
    add("--benchmark", metavar="NAME", help=_BENCHMARKS)
    add("--layout", choices=_LAYOUTS, help="what the top folders are")
    add("--lists", metavar="DIR", help="PACS's official lists, for the validation split")
    add("--shrink", type=whole(32, 8192), metavar="PIXELS", help="the longest short side to keep")

    add = command("train", f"Train from a config. {_CHANGE}")
    add("--config", metavar="NAME[:OVERLAY]", required=True, help="a shipped name or a file")
    add("--workdir", metavar="DIR", required=True, help=_FOLDER)
    add("--distributed", action="store_true", help="join the other hosts of a TPU pod or Slurm job")
    add("--coordinator", metavar="HOST:PORT", help="elsewhere: where process 0 listens")
    add("--process", type=part, metavar="I/N", help="with --coordinator: which process this is")

    add = command("sweep", f"Train and test a grid. {_CHANGE}")
    add("--config", metavar="NAME[:OVERLAY]", required=True, help="a shipped name or a file")
    add("--workdir", metavar="DIR", required=True, help=_FOLDER)
    add("--dry-run", action="store_true", help="list the cells and their statuses; write nothing")
    add("--shard", type=part, metavar="I/N", help="take every Nth cell, from the Ith")
    add("--only", metavar="PATTERN", help="take the cells whose names match, such as '*-nss-*'")

    add = command("report", "Write the paper's tables and figures from a sweep's results.")
    add("workdir", metavar="DIR", help="a sweep's workdir")
    add("--out", metavar="DIR", help="a new or empty folder, or a report's (default: DIR/report)")

    add = command("vendor", f"Train a model that clients can adapt. {_CHANGE}", "--config")
    add("labelled", metavar="LABELLED", help="class folders, domains of them, or a data set")
    add("--out", metavar="MODEL", required=True, help="a new file")
    add("--classes", metavar="A,B", help="those to learn (default: all)")
    add("--domains", metavar="A,B", help="those to learn from, if there are several")
    add("--model", help=f"the backbone: a name or a file (default: {shipped.DEFAULT_MODEL})")
    add("--with-styles", action="store_true", help="add averaged styles of the images, for TT-NSS")

    add = command("rank", "Order vendors' models by how well they suit images.", "--precision")
    add("models", metavar="MODEL", nargs="+", help="files from `rads vendor`")
    add("--images", required=True, help=_IMAGES)

    add = command("adapt", f"Adapt a vendor's model to unlabelled images. {_CHANGE}", "--config")
    add("model", metavar="MODEL", help="a file from `rads vendor`")
    add("images", metavar="IMAGES", help="a folder that is searched at any depth")
    add("--out", metavar="MODEL", required=True, help="a new file")

    add = command("check-stylizer", "Measure content kept and style moved.", "--model", *_RESTYLING)
    add("images", metavar="IMAGES", help="a folder with labels.csv: file, class_index")
    add("--styles", required=True, help="images whose styles are applied")
    add("--rounds", type=whole(1, 1000), metavar="N", help="styles for each image (default: 1)")

    add = command("import-adain", "Make a stylizer file from pytorch-AdaIN's weights.")
    add("encoder", metavar="VGG", help="vgg_normalised.pth")
    add("decoder", metavar="DECODER", help="decoder.pth")
    add("--out", metavar="STYLIZER", required=True, help="a new file")
    return parser
