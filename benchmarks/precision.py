"""How often bfloat16 changes what Algorithm 1 says.

python -m benchmarks.precision IMAGES
"""

import sys

import rads_jax as rads


def main(images: str) -> None:
    """Prints on how many images the two precisions agree."""
    exact, fast = (
        list(rads.Gate(precision=p, min_agreement=0.6).predict(images))
        for p in ("float32", "bfloat16")
    )
    pairs = list(zip(exact, fast, strict=True))
    decisions = sum(
        a.decision == b.decision and (a.decision != "accept" or a.label == b.label)
        for a, b in pairs
    )
    votes = [x == y for a, b in pairs for x, y in zip(a.view_labels, b.view_labels, strict=True)]
    print(f"The same decision, and the same label if accepted: {decisions} of {len(pairs)} images")
    print(f"The same vote: {sum(votes)} of {len(votes)} views")


if __name__ == "__main__":
    main(*sys.argv[1:])
