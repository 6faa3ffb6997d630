import os
import subprocess
import sys

import pytest

PROGRAM = """
import os, sys
from rads_jax.cli.memory import restart_with_huge_pages
restart_with_huge_pages()
print(os.environ.get("GLIBC_TUNABLES"), sys.argv[1:], sys.stdin.read(), sys.prefix)
sys.exit(7)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="glibc's setting")
@pytest.mark.parametrize(
    ("given", "tunables"),
    [
        ({}, "glibc.malloc.hugetlb=1"),
        ({"GLIBC_TUNABLES": "x.y=2"}, "glibc.malloc.hugetlb=1:x.y=2"),
        ({"RADS_RESTART": "0"}, "None"),
    ],
)
def test_the_restart_keeps_arguments_input_environment_and_exit_code(given, tunables):
    clean = {k: v for k, v in os.environ.items() if k not in ("GLIBC_TUNABLES", "RADS_RESTART")}
    command = [sys.executable, "-c", PROGRAM, "a b", "", "é"]
    done = subprocess.run(command, env=clean | given, input="in", capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (7, f"{tunables} ['a b', '', 'é'] in {sys.prefix}\n")
