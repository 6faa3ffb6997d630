"""Stands in for your own work: trains a small PyTorch model, and exports it to ONNX.

python examples/train_office31.py OFFICE31 [SIZE]

It fits a new last layer of ImageNet's ResNet-18 to amazon, and writes model.onnx and names.txt. It
also deals webcam's images at random into the folders labelled/ and field/.
"""

import random
import shutil
import sys
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file
from torch import Tensor, nn

MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


class Block(nn.Module):
    """ResNet-18's block, with the names that its published weights use."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        stride = width // inputs
        self.conv1 = nn.Conv2d(inputs, width, 3, stride, 1, bias=False)
        self.conv2 = nn.Conv2d(width, width, 3, 1, 1, bias=False)
        self.bn1, self.bn2 = nn.BatchNorm2d(width), nn.BatchNorm2d(width)
        shortcut = nn.Conv2d(inputs, width, 1, stride, bias=False), nn.BatchNorm2d(width)
        self.downsample = nn.Sequential(*shortcut if stride > 1 else ())

    def forward(self, x: Tensor) -> Tensor:
        """The block's output."""
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


def backbone() -> nn.Module:
    """ResNet-18, from normalised images to 512 features."""
    parts = {"conv1": nn.Conv2d(3, 64, 7, 2, 3, bias=False), "bn1": nn.BatchNorm2d(64)}
    parts |= {"relu": nn.ReLU(), "pool": nn.MaxPool2d(3, 2, 1)}
    for i, (inputs, width) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], 1):
        parts[f"layer{i}"] = nn.Sequential(Block(inputs, width), Block(width, width))
    network = nn.Sequential()
    for name, part in (parts | {"mean": nn.AdaptiveAvgPool2d(1), "flat": nn.Flatten()}).items():
        network.add_module(name, part)
    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    network.load_state_dict({k: x for k, x in weights.items() if not k.startswith("fc.")})
    return network.eval()


def load(files: list[Path], size: int) -> Tensor:
    """Whole pictures, resized and normalised."""
    resized = [Image.open(x).convert("RGB").resize((size, size), Image.BILINEAR) for x in files]
    return torch.from_numpy((np.float32(resized) / 255 - MEAN) / STD).permute(0, 3, 1, 2)


def main(office31: Path, size: int) -> None:
    """Writes everything into the current folder."""
    torch.manual_seed(0)
    files = sorted(office31.glob("amazon/*/*.jpg"))
    names = sorted({file.parent.name for file in files})
    labels = torch.tensor([names.index(file.parent.name) for file in files])
    network, head = backbone(), nn.Linear(512, len(names))
    with torch.no_grad():
        batches = (load(files[i : i + 16], size) for i in range(0, len(files), 16))
        features = torch.cat([network(batch) for batch in batches])
    optimizer = torch.optim.AdamW(head.parameters(), 0.01, weight_decay=0.1)
    for _ in range(300):
        optimizer.zero_grad()
        nn.functional.cross_entropy(head(features), labels).backward()
        optimizer.step()

    model, example = nn.Sequential(network, head).eval(), load(files[:2], size)
    torch.onnx.export(model, (example,), "model.onnx", dynamic_shapes=[{0: "batch"}], verbose=False)
    Path("names.txt").write_text("\n".join(names) + "\n")

    webcam = sorted(office31.glob("webcam/*/*.jpg"))
    random.Random(0).shuffle(webcam)
    for i, file in enumerate(webcam):
        folder = Path("field" if i % 2 else "labelled", file.parent.name)
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 224)
