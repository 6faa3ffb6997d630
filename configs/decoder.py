"""Trains a stylizer's decoder.

    rads train --config decoder --workdir DIR --config.data.photos=FOLDER \\
        --config.data.paintings=FOLDER

About two hours on two Zen 5 cores. It made `compact-vgg16-v1`: top-1 0.728, style moved 0.564.
"""

from ml_collections import ConfigDict


def get_config(overlay: str = "") -> ConfigDict:
    """The recipe of the shipped stylizer, changed by the overlay `paper`, `trial` or `smoke`."""
    config = ConfigDict()
    config.job = "decoder"
    config.name = "compact-vgg16"
    config.seed = 0
    config.steps = 13_000
    config.batch_size = 4  # Pairs of a content image and a style image.
    config.precision = "auto"  # The encoder's, which does most of the work.
    config.log_every = 100
    config.checkpoint_every = 500

    config.data = ConfigDict()
    config.data.photos = ""
    config.data.paintings = ""
    config.data.size = 96
    config.data.crop = (0.4, 0.8)
    config.data.photo_style_share = 0.25
    config.data.drawing_share = 0.12

    config.encoder = "timm/vgg16.tv_in1k"
    config.design = "compact"
    config.compact = ConfigDict({"widths": (16, 32, 64, 96), "depth": 1, "code_size": 128})
    config.huang = ConfigDict({"width": 64})

    # Not the ResNet-50 that `rads check-stylizer` measures with.
    config.critic = "timm/resnet18.tv_in1k"
    config.loss = ConfigDict()
    config.loss.content_weight = 0.1
    config.loss.style_weights = (0.1, 0.25, 0.25, 0.25, 0.25)
    config.loss.relative = True
    config.loss.critic_weight = 0.8
    config.loss.fringe_weight = 6.0
    config.loss.range_weight = 5.0
    config.loss.both_ways = True

    config.optimizer = ConfigDict()
    config.optimizer.learning_rate = 2e-3
    config.optimizer.warmup_steps = 50
    config.optimizer.final_share = 0.02  # Of the learning rate, after a cosine decay.
    config.optimizer.b2 = 0.99
    config.optimizer.clip_norm = 1.0  # 0 turns clipping off.

    if overlay:
        config.update_from_flattened_dict(OVERLAYS[overlay])
    return config.lock()  # Setting a misspelt key is now an error.


OVERLAYS = {
    # AdaIN at relu4_1 alone, Huang's decoder, and Eq. 2-3 as published. It needs an accelerator.
    "paper": {
        "name": "huang-vgg19",
        "steps": 160_000,
        "batch_size": 8,
        "checkpoint_every": 2_000,
        "data.size": 256,
        "data.crop": (0.5, 0.5),
        "data.photo_style_share": 0.0,
        "data.drawing_share": 0.0,
        "encoder": "timm/vgg19.tv_in1k",
        "design": "huang",
        "loss.content_weight": 1.0,
        "loss.style_weights": (0.0, 10.0, 10.0, 10.0, 0.0, 10.0),
        "loss.relative": False,
        "loss.critic_weight": 0.0,
        "loss.fringe_weight": 0.0,
        "loss.range_weight": 0.0,
        "loss.both_ways": False,
        "optimizer.learning_rate": 1e-4,
        "optimizer.warmup_steps": 0,
        "optimizer.final_share": 1.0,
        "optimizer.b2": 0.999,
        "optimizer.clip_norm": 0.0,
    },
    # Long enough to rank designs.
    "trial": {"steps": 300},
    "smoke": {
        "steps": 4,
        "precision": "float32",
        "log_every": 2,
        "checkpoint_every": 2,
        "data.size": 32,
        "compact.widths": (4, 4, 8, 8),
        "compact.code_size": 6,
        "loss.critic_weight": 0.0,
        "optimizer.warmup_steps": 0,
    },
}
