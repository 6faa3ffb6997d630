"""How long work reports on itself, without knowing what shows the report."""

from collections.abc import Callable

# (what is being done, how much is done, how much there is)
type Progress = Callable[[str, int, int], None]


def silent(task: str, done: int, total: int) -> None:
    """Shows nothing."""
