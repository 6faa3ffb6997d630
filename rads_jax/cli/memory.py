"""Huge pages for the command's own process.

XLA's CPU runtime maps each call's working memory anew. In 4 KB pages, the faults take a third of
a training step.
"""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

_SWITCH = "RADS_RESTART"


def huge_pages(environment: Mapping[str, str]) -> dict[str, str]:
    """The variable that makes glibc ask for them. Of two settings the later, the user's, wins."""
    tunables = filter(None, ["glibc.malloc.hugetlb=1", environment.get("GLIBC_TUNABLES")])
    return {"GLIBC_TUNABLES": ":".join(tunables)}


def restart_with_huge_pages() -> None:
    """Runs this command again in the same process, since glibc reads its settings only at start."""
    # Any other program that calls us may have done things that must not be done twice.
    ours = Path(sys.orig_argv[-len(sys.argv) :][0]).name in ("rads", "rads_jax")
    if ours and sys.platform == "linux" and os.environ.get(_SWITCH) != "0":
        environment = os.environ | huge_pages(os.environ) | {_SWITCH: "0"}
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], environment)
