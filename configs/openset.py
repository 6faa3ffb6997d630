"""The recipes of a vendor and its clients. An overlay's bare name stands for it.

    rads vendor labelled/ --config best --out parts.safetensors
    rads adapt parts.safetensors photos/ --config best --out site.safetensors

docs/open-set-results.md has each one's accuracy and time. `paper_trained` is sized for an
accelerator, and has not been run at full size.
"""

from typing import Any

from ml_collections import ConfigDict

OVERLAYS = ("default", "best", "paper", "paper_trained", "smoke")


def get_config(overlay: str = "default") -> ConfigDict:
    """The quick recipe, or an overlay of it."""
    config = ConfigDict()
    config.job = "vendor"
    config.seed = 0
    config.precision = "auto"
    config.model = "timm/resnet50.tv_in1k"  # Or facebook/dinov2-small, or timm/vgg16.tv_in1k.
    config.stylizer = "compact-vgg16-v1"  # For --with-styles.

    config.data = ConfigDict()  # The vendor's.
    config.data.root = ""
    config.data.benchmark = ""
    config.data.layout = "auto"
    config.data.sources = ""
    config.data.classes = ""
    config.data.validation_share = 0.1  # Held out, to set the operating point.
    config.data.max_per_class = 0  # In each domain; 0 is all.
    config.data.size = 0  # The side of an image; 0 is the model's own.

    vendor = config.vendor = ConfigDict()
    vendor.views = 1  # Crops and mirror images of each picture, up to 6.
    vendor.head_widths = ()  # The layers E. With none, the head compares cosines to class means.
    vendor.negatives_per_class = 4  # The paper's K, over the number of known classes.
    vendor.splice_share = 0.15  # The paper's d.
    vendor.num_negatives = 20_000
    vendor.negative_weight = 0.1
    vendor.pretraining_steps = 0
    vendor.steps = 0  # With negatives.
    vendor.batch_size = 32  # Source images. As many negatives join them.
    vendor.learning_rate = 5e-5
    vendor.backbone_rate = 0.0  # The backbone's share of that rate; 0 freezes it.
    vendor.operating_point = 0.45  # Of the median held-out margin. Higher says `unknown` more.

    client = config.client = ConfigDict()
    client.method = "neighbours"  # Or "paper".
    client.views = 1
    client.steps = 600
    client.batch_size = 64
    client.learning_rate = 3e-4
    client.backbone_rate = 0.0
    client.neighbours = 12  # These four are `rads.openset.Labelling`'s.
    client.threshold = 0.62
    client.floor = 0.4
    client.rounds = 2
    client.trusted_share = 0.15  # The paper's k.
    client.entropy_weight = 1.0  # Of the paper's L_t2.

    # For a backbone that learns.
    config.augment = ConfigDict(
        {"min_area": 0.8, "flip": 0.5, "jitter": 0.4, "hue": 0.0, "grey": 0.0}
    )
    config.frozen_norm = True
    config.checkpoint_every = 250

    config.update_from_flattened_dict(_CHANGES[overlay])
    return config.lock()


_PAPER = {
    "vendor.head_widths": (1024, 256),
    "vendor.views": 3,
    "vendor.pretraining_steps": 20,
    "vendor.steps": 40,
    "client.method": "paper",
    "client.views": 3,
    "client.steps": 400,
    "client.learning_rate": 1e-5,
}
_CHANGES: dict[str, dict[str, Any]] = {
    "default": {},
    "best": {"vendor.views": 3, "client.views": 3, "client.neighbours": 20},
    "paper": _PAPER,
    "paper_trained": _PAPER | {"vendor.backbone_rate": 0.1, "client.backbone_rate": 0.1},
    "smoke": {
        "model": "timm/resnet18.tv_in1k",
        "precision": "float32",
        "data.max_per_class": 6,
        "data.size": 32,
        "client.steps": 20,
    },
}
