"""The `rads` command: parses, shows progress, and turns errors into messages and exit codes."""

import contextlib
import gc
import logging
import os
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence

from rads_jax.cli.arguments import parse
from rads_jax.cli.commands import COMMANDS
from rads_jax.cli.memory import restart_with_huge_pages
from rads_jax.errors import RadsError, UsageError
from rads_jax.runtime.progress import Progress
from rads_jax.runtime.shipped import cache_dir

_FAILED, _BAD_USAGE, _INTERRUPTED = 1, 2, 130


def main() -> None:
    """The entry point. As the owner of the process, only it changes global settings."""
    restart_with_huge_pages()
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache_dir() / "compiled"))
    gc.set_threshold(100_000)  # Importing and tracing make many objects, and few cycles.
    logger = logging.getLogger("rads_jax")
    logger.setLevel(logging.INFO)
    logger.propagate = False  # Libraries that we import give the root logger a handler.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # The loader has its own limit on size, and its own words for a damaged file.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.exit(run(sys.argv[1:]))


def run(argv: Sequence[str]) -> int:
    """Runs one command, and returns its exit code."""
    options = parse(argv)
    command = COMMANDS[options.pop("command")]
    if ":" in options.get("model", ""):
        sys.path.append("")  # For module:attribute. Last, so that no file here hides a library.
    try:
        with _progress_bars() as progress, _log_lines():
            text, code = command(progress, **options)
    except RadsError as error:
        return _fail(str(error), _BAD_USAGE if isinstance(error, UsageError) else _FAILED)
    except OSError as error:
        return _fail(f"{error}. Put that right, and run the same command again.", _FAILED)
    except KeyboardInterrupt:
        return _fail("Stopped. Run the same command again to continue.", _INTERRUPTED)
    print(text)
    return code


def _fail(message: str, code: int) -> int:
    print(f"rads: {message}", file=sys.stderr)
    return code


@contextlib.contextmanager
def _log_lines() -> Iterator[None]:
    """Prints the package's log, above any bars that are showing."""
    logger, handler = logging.getLogger("rads_jax"), logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


@contextlib.contextmanager
def _progress_bars() -> Iterator[Progress]:
    import rich.console
    import rich.progress

    console = rich.console.Console(stderr=True)
    columns = (*rich.progress.Progress.get_default_columns(), rich.progress.MofNCompleteColumn())
    tasks: dict[str, rich.progress.TaskID] = {}
    # Time left is judged over ten minutes, because a training step can take many seconds.
    with rich.progress.Progress(
        *columns, console=console, disable=not console.is_terminal, speed_estimate_period=600
    ) as bars:

        def show(task: str, done: int, total: int) -> None:
            if task not in tasks:
                tasks[task] = bars.add_task(task, total=total, completed=done)
            elif (
                done < bars.tasks[tasks[task]].completed
            ):  # The same work, for a sweep's next cell.
                bars.reset(tasks[task], total=total, completed=done)
            bars.update(tasks[task], completed=done)

        yield show
