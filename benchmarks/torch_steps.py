"""ERM and NSS steps in PyTorch, as published and tuned."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks import torch_networks as networks
from benchmarks.torch_pipelines import DEVICE, as_tensor, load_networks, standardizer

_VIEWS, _CLASSES = 4, 7


def training_step(
    method: str, variant: str, styles: np.ndarray, labels: np.ndarray, weights: Path
) -> Callable[[np.ndarray], float]:
    """One step on a batch of images, which gives its loss.

    `published` is float32 with VGG-19, and encodes content and style again for every view. The
    other variants are channels-last, with VGG-16, cached styles and each image encoded once.
    """
    torch.backends.cudnn.benchmark = True
    published = variant == "published"
    dtype = torch.bfloat16 if variant == "bfloat16" else torch.float32
    layout = torch.contiguous_format if published else torch.channels_last
    encoder, decoder, model = load_networks(
        weights, networks.VGG19 if published else networks.VGG16
    )
    model.fc = nn.Linear(model.fc.in_features, _CLASSES)
    model.to(DEVICE, memory_format=layout).train()
    for module in (encoder, decoder):
        module.to(DEVICE, dtype, memory_format=layout).requires_grad_(False)
    optimizer = torch.optim.SGD(model.parameters(), 1e-3)
    standardize, targets = standardizer(dtype), torch.tensor(labels, device=DEVICE).long()
    style_images = as_tensor(styles, dtype).contiguous(memory_format=layout)
    cached = networks.statistics(encoder(standardize(style_images)))
    # A CPU decodes fastest an image at a time.
    chunk = len(labels) if published or DEVICE.type == "cuda" else 1

    def restyle(plain: Tensor) -> Tensor:
        content, views = None if published else encoder(standardize(plain)), []
        for chosen in torch.randint(len(styles), (_VIEWS, len(plain)), device=DEVICE):
            if published:
                style = networks.statistics(encoder(standardize(style_images[chosen])))
                mixed = networks.adain(encoder(standardize(plain)), style)
            else:
                mixed = networks.adain(content, (cached[0][chosen], cached[1][chosen]))
            views += map(decoder, mixed.contiguous(memory_format=layout).split(chunk))
        return torch.cat(views).clamp_(0, 1)

    def logits(x: Tensor) -> Tensor:
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
            return model(standardize(x).contiguous(memory_format=layout)).float()

    def step(images: np.ndarray) -> float:
        plain = as_tensor(images, dtype).contiguous(memory_format=layout)
        loss = nn.functional.cross_entropy(logits(plain), targets)
        if method == "nss":
            loss = loss + _nss_terms(logits(restyle(plain)), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def _nss_terms(logits: Tensor, targets: Tensor) -> Tensor:
    each = logits.log_softmax(-1).unflatten(0, (_VIEWS, -1))
    mean = each.logsumexp(0) - math.log(_VIEWS)
    divergence = (mean.exp() * (mean - each)).sum(-1).mean()
    entropy = -(mean.exp() * mean).sum(-1).mean()
    restyled = nn.functional.cross_entropy(logits, targets.repeat(_VIEWS))
    return restyled + 5 * divergence + 0.5 * entropy
