"""The shipped stylizer in PyTorch, so that the frameworks can be compared on the same networks."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmarks import torch_networks as networks

type Moments = tuple[Tensor, Tensor]

_SCALES = (0.2, 0.6, 2.5, 3.0, 3.0)
# Where VGG-16 gives relu1_1 to relu4_1.
_LEVELS = (1, 6, 11, 18)


def encode(encoder: nn.Sequential, images: Tensor, standardized: Tensor) -> list[Tensor]:
    """The pixels, and the four levels."""
    levels, x = [images], standardized
    for index, layer in enumerate(encoder):
        x = layer(x)
        levels += [x] * (index in _LEVELS)
    return levels


def moments(levels: Sequence[Tensor]) -> list[Moments]:
    """Each level's mean and deviation, as `[batch, channels]`."""
    return [(mean.flatten(1), std.flatten(1)) for mean, std in map(networks.statistics, levels)]


class CompactDecoder(nn.Module):
    """Takes the decoder's parameters by their dotted Flax names."""

    def __init__(self, parameters: Mapping[str, Tensor]) -> None:
        super().__init__()
        for name, x in parameters.items():
            own = x.permute(3, 2, 0, 1) if x.ndim == 4 else x
            self.register_parameter(name.replace(".", "_"), nn.Parameter(own.contiguous()))

    def prepare(self, levels: Sequence[Tensor]) -> tuple[list[Tensor], list[Moments]]:
        """What all of one image's views share: whitened rows, and its own style."""
        own = moments(levels)
        rows = [x.permute(0, 2, 3, 1) for x in levels]
        return [(x - mean) / std for x, (mean, std) in zip(rows, own, strict=True)], own

    def forward(
        self, image: Tensor, whitened: list[Tensor], own: list[Moments], styles: list[Moments]
    ) -> Tensor:
        """One image in each of `styles`."""
        levels = [
            [x / scale for x in (*before, *after)]
            for before, after, scale in zip(own, styles, _SCALES, strict=True)
        ]
        code, hidden, change = self._code(levels), None, None
        for i in range(4, 0, -1):
            hidden, drawn = self._band(f"band{i}", whitened[i], levels[i], code, hidden)
            change = drawn if change is None else drawn + _enlarge(change)
        mean, std, new_mean, new_std = levels[0]
        learnt = 0.25 * self._dense("recolour_steer", code).unflatten(1, (4, 3))
        kernel = (new_std - std)[..., None] * self.recolour_spread + std[..., None] * learnt[:, :3]
        bias = (new_mean - mean) @ self.recolour_shift[0] + learnt[:, 3]
        return image + change + _SCALES[0] * _project(whitened[0], kernel, bias)

    def _dense(self, name: str, x: Tensor) -> Tensor:
        return x @ getattr(self, f"{name}_kernel") + getattr(self, f"{name}_bias")

    def _code(self, levels: list[list[Tensor]]) -> Tensor:
        parts = []
        for i, (mean, std, new_mean, new_std) in enumerate(levels):
            inputs = [((new_std + 0.1) / (std + 0.1)).log(), new_mean - mean]
            if i == 0:
                inputs += [x.expand_as(new_mean) for x in (mean - 0.5 / _SCALES[0], std)]
            parts.append(self._dense(f"code_level{i}", torch.cat(inputs, 1)))
        mixed = self._dense("code_mix", F.gelu(torch.cat(parts, 1), approximate="tanh"))
        return F.gelu(mixed, approximate="tanh")

    def _band(
        self, name: str, whitened: Tensor, level: list[Tensor], code: Tensor, coarser: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        def own(part: str) -> Tensor:
            return getattr(self, f"{name}_{part}")

        mean, std, new_mean, new_std = level
        mix, offset, boost = self._dense(f"{name}_steer", code).chunk(3, 1)
        kernel = (new_std - std)[..., None] * own("spread")
        kernel = kernel + std[..., None] * own("content") * mix[:, None]
        x = _project(whitened, kernel, 0.3 * (new_mean - mean) @ own("shift")[0] + offset)
        if coarser is not None:
            x = x.add_(_enlarge(F.conv2d(coarser, own("up_kernel"))), alpha=0.7)
        if name != "band1":
            more = F.conv2d(x.relu(), own("conv0_kernel"), own("conv0_bias"), padding=1)
            x = x.add_(more, alpha=0.5)
        slopes = (torch.arange(x.shape[1], device=x.device) < x.shape[1] // 2).to(x.dtype)
        active = F.prelu(x, slopes).mul_((1 + boost)[..., None, None])
        return x, 0.05 * F.conv2d(active, own("draw_kernel"), padding=1)


def _project(whitened: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
    rows = whitened.flatten(1, 2).expand(len(kernel), -1, -1)
    mixed = torch.baddbmm(bias[:, None], rows, kernel)
    return mixed.unflatten(1, whitened.shape[1:3]).permute(0, 3, 1, 2)


def _enlarge(x: Tensor) -> Tensor:
    return F.interpolate(x, scale_factor=2, mode="bilinear")
