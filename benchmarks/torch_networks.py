"""The baselines' networks in PyTorch. The tests also use them as independent references."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

VGG16, VGG19 = (2, 2, 3, 1), (2, 2, 4, 1)


def vgg(depths: Sequence[int], width: int = 64, *, normalised: bool = False) -> nn.Sequential:
    """VGG up to relu4_1, indexed as torchvision's `features` or as `vgg_normalised.pth`."""
    layers: list[nn.Module] = [nn.Conv2d(3, 3, 1)] if normalised else []
    channels = 3
    for block, depth in enumerate(depths):
        if block:
            layers.append(nn.MaxPool2d(2, ceil_mode=normalised))
        for _ in range(depth):
            layers += [*_conv(channels, width << block, reflect=normalised), nn.ReLU(inplace=True)]
            channels = width << block
    return nn.Sequential(*layers)


def huang_decoder(width: int = 64) -> nn.Sequential:
    """Huang's decoder, indexed as `decoder.pth`."""
    layers: list[nn.Module] = []
    channels = 8 * width
    for multiples in ((4,), (4, 4, 4, 2), (2, 1), (1,)):
        if layers:
            layers.append(nn.Upsample(scale_factor=2))
        for multiple in multiples:
            layers += [*_conv(channels, multiple * width, reflect=True), nn.ReLU(inplace=True)]
            channels = multiple * width
    return nn.Sequential(*layers, *_conv(channels, 3, reflect=True))


def _conv(inputs: int, outputs: int, *, reflect: bool) -> list[nn.Module]:
    conv = nn.Conv2d(inputs, outputs, 3, padding=0 if reflect else 1)
    nn.init.kaiming_normal_(conv.weight)  # Keeps random activations clear of slow denormals.
    return [nn.ReflectionPad2d(1), conv] if reflect else [conv]


def statistics(features: Tensor, *, unbiased: bool = False) -> tuple[Tensor, Tensor]:
    """Each channel's mean and deviation."""
    variance, mean = torch.var_mean(features, (2, 3), correction=int(unbiased), keepdim=True)
    return mean, (variance + 1e-5).sqrt()


def adain(content: Tensor, style: tuple[Tensor, Tensor], *, unbiased: bool = False) -> Tensor:
    """`content` with the mean and deviation in `style`."""
    mean, std = statistics(content, unbiased=unbiased)
    return (content - mean) / std * style[1] + style[0]


class Bottleneck(nn.Module):
    """ResNet-50's block, with torchvision's names."""

    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = _conv_norm(inputs, width, 1, 1)
        self.conv2, self.bn2 = _conv_norm(width, width, 3, stride)
        self.conv3, self.bn3 = _conv_norm(width, 4 * width, 1, 1)
        changes = inputs != 4 * width
        self.downsample = nn.Sequential(
            *_conv_norm(inputs, 4 * width, 1, stride) if changes else ()
        )

    def forward(self, x: Tensor) -> Tensor:
        """The block's output."""
        y = self.bn1(self.conv1(x)).relu_()
        y = self.bn2(self.conv2(y)).relu_()
        return self.bn3(self.conv3(y)).add_(self.downsample(x)).relu_()


class ResNet50(nn.Module):
    """ResNet-50 on standardized images, with torchvision's names."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = _conv_norm(3, 64, 7, 2)
        self.pool = nn.MaxPool2d(3, 2, 1)
        channels = 64
        for stage, depth in enumerate((3, 4, 6, 3)):
            width = 64 << stage
            blocks = [Bottleneck(channels, width, 2 if stage else 1)]
            blocks += [Bottleneck(4 * width, width, 1) for _ in range(depth - 1)]
            self.add_module(f"layer{stage + 1}", nn.Sequential(*blocks))
            channels = 4 * width
        self.fc = nn.Linear(channels, 1000)

    def forward(self, x: Tensor) -> Tensor:
        """Logits."""
        x = self.pool(self.bn1(self.conv1(x)).relu_())
        return self.fc(self.layer4(self.layer3(self.layer2(self.layer1(x)))).mean((2, 3)))


def _conv_norm(inputs: int, outputs: int, size: int, stride: int) -> tuple[nn.Module, nn.Module]:
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)


def fold_batch_norm(module: nn.Module) -> None:
    """Merges each batch norm into the convolution before it. `module` must be in eval mode."""
    children = list(module.named_children())
    for (name, conv), (norm_name, norm) in zip(children, children[1:], strict=False):  # noqa: RUF007
        if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
            setattr(module, name, nn.utils.fuse_conv_bn_eval(conv, norm))
            setattr(module, norm_name, nn.Identity())
    for _, child in children:
        fold_batch_norm(child)
