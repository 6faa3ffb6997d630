"""Times `Gate.predict` on files: with an early exit, and with other frameworks' ResNet-50.

python -m benchmarks.gate IMAGES [COUNT]
"""

import functools
import statistics
import sys
import tempfile
import time
from pathlib import Path

import torch
from safetensors.torch import load_file

import rads_jax as rads
from benchmarks.torch_networks import ResNet50
from rads_jax.data.folders import find_images
from rads_jax.runtime import hub, shipped

_ROUNDS = 3


def main(images: str, count: str = "24") -> None:
    """Prints a Markdown table. The gates take turns, after compiling."""
    paths = find_images(images).paths
    paths = paths[:: max(len(paths) // int(count), 1)][: int(count)]
    module = ResNet50().eval()
    module.load_state_dict(load_file(hub.classifier_file(shipped.DEFAULT_MODEL)))
    gate = functools.partial(rads.Gate, styles=shipped.DEFAULT_BANK, min_agreement=0.6)
    foreign = {"normalize": "imagenet", "preprocessing": {"crop": 0.875}}
    with tempfile.TemporaryDirectory() as scratch:
        exported = Path(scratch, "model.onnx")
        example, shapes = (torch.zeros(2, 3, 224, 224),), [{0: "batch"}]
        torch.onnx.export(module, example, exported, dynamic_shapes=shapes, verbose=False)
        gates = {
            "ours": gate(),
            "ours, early exit": gate(early_exit=True),
            "ONNX": gate(exported, **foreign),
            "ONNX, early exit": gate(exported, early_exit=True, **foreign),
            "PyTorch": gate(module, **foreign),
        }
    for own in gates.values():
        list(own.predict(paths[:2]))

    times: dict[str, list[float]] = {name: [] for name in gates}
    views = {}
    for _ in range(_ROUNDS):
        for name, own in gates.items():
            start = time.perf_counter()
            views[name] = statistics.mean(len(row.styles) for row in own.predict(paths))
            times[name].append((time.perf_counter() - start) / len(paths))
    print("| Model | Views an image | Seconds an image | Range |\n|---|---|---|---|")
    for name, took in times.items():
        middle, span = statistics.median(took), f"{min(took):.3g}-{max(took):.3g}"
        print(f"| {name} | {views[name]:.1f} | {middle:.3g} | {span} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
