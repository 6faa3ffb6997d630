"""TT-NSS in PyTorch, as published and tuned.

ResNet-50 has its real weights. No trained Huang decoder is published under a name, so it and the
encoder have random ones, which cost the same arithmetic.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from benchmarks import torch_compact as compact
from benchmarks import torch_networks as networks
from rads_jax.runtime import shipped

# uint8 images [batch, 224, 224, 3] on the host -> votes [batch, classes] on the host
type Pipeline = Callable[[np.ndarray], np.ndarray]

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def candidates(name: str, weights: Path, styles: np.ndarray, count: int) -> dict[str, Pipeline]:
    """The forms of a named pipeline that may suit `count` images a call, by their batching."""
    if name == "torch-published":
        return {"": as_published(weights, styles)}
    _, *ours, form, dtype = name.split("-")
    views, compiled = len(styles), form == "compiled"
    if DEVICE.type == "cuda":
        chunks = {views * min(count, images) for images in ((16,) if compiled else (4, 8, 16))}
    else:
        chunks = {1, views} if compiled else {1, 2, views}
    restyler = _compact_restyler if ours else _huang_restyler
    return {
        f"{chunk} views at once": tuned(
            weights, styles, getattr(torch, dtype), chunk, compiled, restyler
        )
        for chunk in sorted(chunks)
    }


def as_published(weights: Path, styles: np.ndarray) -> Pipeline:
    """Float32 and VGG-19, a view at a time, with content and style encoded again for each."""
    encoder, decoder, classifier = (m.to(DEVICE) for m in load_networks(weights, networks.VGG19))
    standardize, style_images = standardizer(torch.float32), as_tensor(styles, torch.float32)

    @torch.inference_mode()
    def run(images: np.ndarray) -> np.ndarray:
        logits = []
        for image in as_tensor(images, torch.float32).contiguous().split(1):
            logits.append(classifier(standardize(image)))
            for style in style_images.contiguous().split(1):
                target = networks.statistics(encoder(standardize(style)))
                view = decoder(networks.adain(encoder(standardize(image)), target)).clamp_(0, 1)
                logits.append(classifier(standardize(view)))
        return _votes(torch.cat(logits), len(images))

    return run


def tuned(
    weights: Path,
    styles: np.ndarray,
    dtype: torch.dtype,
    chunk: int,
    compiled: bool,
    restyler: Callable[..., Callable[[Tensor], Tensor]],
) -> Pipeline:
    """VGG-16, cached styles, batch norm folded, channels-last, and views in batches of `chunk`."""
    torch.backends.cudnn.benchmark = True
    modules = load_networks(weights, networks.VGG16)
    networks.fold_batch_norm(modules[2])
    encoder, decoder, classifier = (
        module.to(DEVICE, dtype, memory_format=torch.channels_last) for module in modules
    )
    standardize = standardizer(dtype)
    with torch.no_grad():
        restyle = restyler(encoder, decoder, as_tensor(styles, dtype), chunk)

    def classify(plain: Tensor) -> Tensor:
        views = restyle(plain)
        both = torch.cat([plain[:, None], views.unflatten(0, (len(plain), -1))], 1).flatten(0, 1)
        return classifier(standardize(both).contiguous(memory_format=torch.channels_last))

    if compiled:
        # CUDA graphs on a GPU, and on a CPU frozen weights, which lets oneDNN fuse and pack them.
        option = "triton.cudagraphs" if DEVICE.type == "cuda" else "freezing"
        classify = torch.compile(classify, dynamic=False, options={option: True})

    @torch.inference_mode()
    def run(images: np.ndarray) -> np.ndarray:
        groups = as_tensor(images, dtype).split(max(1, chunk // len(styles)))
        # Cloned, because a CUDA graph writes every result in the same place.
        return _votes(torch.cat([classify(plain).clone() for plain in groups]), len(images))

    return run


def _huang_restyler(
    encoder: nn.Module, decoder: nn.Module, styles: Tensor, chunk: int
) -> Callable[[Tensor], Tensor]:
    standardize = standardizer(styles.dtype)
    cached = networks.statistics(encoder(standardize(styles)))

    def restyle(plain: Tensor) -> Tensor:
        content = encoder(standardize(plain))
        targets = torch.cat([networks.adain(one, cached) for one in content.split(1)])
        targets = targets.contiguous(memory_format=torch.channels_last)
        return torch.cat([decoder(part).clamp_(0, 1) for part in targets.split(chunk)])

    return restyle


def _compact_restyler(
    encoder: nn.Sequential, _: nn.Module, styles: Tensor, chunk: int
) -> Callable[[Tensor], Tensor]:
    stored = safetensors.torch.load_file(shipped.resolve(shipped.DEFAULT_STYLIZER))
    named = {key.partition("params/")[2].replace("/", "."): x for key, x in stored.items()}
    decoder = compact.CompactDecoder(named).to(DEVICE, styles.dtype)
    standardize = standardizer(styles.dtype)
    cached = [
        compact.moments(compact.encode(encoder, part, standardize(part)))
        for part in styles.split(chunk)
    ]

    def restyle(plain: Tensor) -> Tensor:
        levels, views = compact.encode(encoder, plain, standardize(plain)), []
        for own in zip(*(level.split(1) for level in levels), strict=True):
            shared = decoder.prepare(own)
            views += [decoder(own[0], *shared, part).clamp_(0, 1) for part in cached]
        return torch.cat(views)

    return restyle


def load_networks(weights: Path, depths: tuple[int, ...]) -> tuple[nn.Module, nn.Module, nn.Module]:
    """An encoder of these depths, a decoder and the classifier."""
    torch.manual_seed(0)
    classifier = networks.ResNet50()
    classifier.load_state_dict(safetensors.torch.load_file(weights))
    return networks.vgg(depths).eval(), networks.huang_decoder().eval(), classifier.eval()


def as_tensor(images: np.ndarray, dtype: torch.dtype) -> Tensor:
    """NCHW in [0, 1], on the device."""
    return torch.tensor(images, device=DEVICE).permute(0, 3, 1, 2).to(dtype) / 255


def standardizer(dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
    """ImageNet's normalisation."""
    mean, std = (
        torch.tensor(values, device=DEVICE, dtype=dtype).view(1, 3, 1, 1)
        for values in ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    )
    return lambda x: (x - mean) / std


def _votes(logits: Tensor, count: int) -> np.ndarray:
    """Counts the views' votes. Each image's first row is its plain view."""
    probabilities = logits.float().softmax(-1).unflatten(0, (count, -1))
    labels = probabilities[:, 1:].argmax(-1)
    return nn.functional.one_hot(labels, logits.shape[-1]).sum(1).cpu().numpy()
