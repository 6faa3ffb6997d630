"""Times a vendor's and a client's whole commands, on Office-31 from amazon to webcam.

python -m benchmarks.open_set OFFICE31 [OPTIONS]

The options, such as `--config best`, go to `vendor` and `adapt`.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from rads_jax.configs._open_set import OFFICE_KNOWN, OFFICE_UNKNOWN

from benchmarks.commands import time_commands


def main(office31: str, *options: str) -> None:
    """Prints a Markdown table. The weights must already be downloaded."""
    with tempfile.TemporaryDirectory() as scratch:
        photos, parts, site = (f"{scratch}/{x}" for x in ("photos", "parts", "site"))
        for name in OFFICE_KNOWN + OFFICE_UNKNOWN:
            shutil.copytree(Path(office31, "webcam", name), Path(photos, name))
        source = [str(Path(office31, "amazon").resolve()), "--classes", ",".join(OFFICE_KNOWN)]
        time_commands(
            {
                "`vendor`": ["vendor", *source, *options, "--out", parts],
                "`adapt`": ["adapt", parts, photos, *options, "--out", site],
                "`rank`": ["rank", parts, "--images", photos],
                "`predict`": ["predict", photos, "--model", site, "--out", f"{scratch}/out"],
            }
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
