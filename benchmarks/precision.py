"""How often bfloat16 changes a decision, and how far it moves the area under the curve.

python -m benchmarks.precision IMAGES

IMAGES is a folder of ImageNet pictures with labels.csv: file, class_index.
"""

import csv
import sys
from pathlib import Path

import numpy as np

import rads_jax as rads
from rads_jax.jobs.rules import DEFAULT_RULE, Rule


def main(images: str) -> None:
    """Prints a Markdown table."""
    with Path(images, "labels.csv").open() as table:
        labels = {Path(images, x["file"]): int(x["class_index"]) for x in csv.DictReader(table)}
    gates = [rads.Gate(precision=precision) for precision in ("float32", "bfloat16")]
    both = [[vars(row) for row in gate.predict(labels)] for gate in gates]
    truths = np.array(gates[0].class_names)[list(labels.values())]
    print(f"| Score | Of {len(labels)} decisions, the same | Area in float32 | In bfloat16 |")
    print("|---|---|---|---|")
    for rule in (DEFAULT_RULE, Rule("agreement", 0.6)):
        decided = [[rule.apply(row, None) for row in rows] for rows in both]
        same = sum(
            a["decision"] == b["decision"]
            and (a["decision"] != "accept" or a["label"] == b["label"])
            for a, b in zip(*decided, strict=True)
        )
        columns = (
            [np.array([x[key] for x in rows]) for key in ("score", "label")] for rows in decided
        )
        exact, fast = (
            rads.abstention_curve(score, label == truths).area for score, label in columns
        )
        print(f"| `{rule.score}` | {same} | {exact:.4f} | {fast:.4f} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
