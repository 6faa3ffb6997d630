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
    ("name", "given", "tunables"),
    [
        ("rads", {}, "glibc.malloc.hugetlb=1"),
        ("rads", {"GLIBC_TUNABLES": "x.y=2"}, "glibc.malloc.hugetlb=1:x.y=2"),
        ("rads", {"RADS_RESTART": "0"}, "None"),
        ("wrapper.py", {}, "None"),
    ],
)
def test_only_the_command_restarts_and_it_loses_nothing(tmp_path, name, given, tunables):
    (tmp_path / name).write_text(PROGRAM)
    clean = {k: v for k, v in os.environ.items() if k not in ("GLIBC_TUNABLES", "RADS_RESTART")}
    command = [sys.executable, tmp_path / name, "a b", "", "é"]
    done = subprocess.run(command, env=clean | given, input="in", capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (7, f"{tunables} ['a b', '', 'é'] in {sys.prefix}\n")
