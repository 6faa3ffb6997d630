"""Every setting of a classifier's training, and the recipes that the shipped configs share."""

from typing import Any

from ml_collections import ConfigDict

OVERLAYS = ("paper", "paper_multi", "cpu", "smoke")


def classifier_config(benchmark: str, method: str, overlay: str = "") -> ConfigDict:
    """The recommended recipe, changed by an overlay.

    Args:
        benchmark: Its name, or "" for your own folders.
        method: `erm`, `rsc`, `sagnet`, or `nss` for NSS around ERM.
        overlay: One of `OVERLAYS`, or "".
    """
    nss = method == "nss"
    config = ConfigDict()
    config.job = "classifier"
    config.seed = 0
    config.steps = 3_000
    config.batch_size = 32 if nss else 64  # Over all devices; NSS adds its views to these.
    config.accumulate = 1  # Parts that a batch is taken in, to save memory.
    config.precision = "auto"
    config.log_every = 50
    config.checkpoint_every = 250  # Validation runs at each checkpoint.

    config.data = ConfigDict()
    config.data.root = ""  # Class folders, domains of class folders, or a prepared data set.
    config.data.benchmark = benchmark
    config.data.layout = "auto"  # Or what the top folders are: "classes" or "domains".
    config.data.sources = ""  # Domains to train on, between commas.
    config.data.targets = "rest"  # Domains to score at the end; "" for none.
    config.data.lists = ""  # A folder with PACS's official split lists.
    config.data.validation_share = None  # None is 0.1 for one source, and 0.2 for several.
    config.data.max_per_class = 0  # In each domain; 0 is all.
    config.data.size = 224
    config.protocol = "auto"  # "single" or "multi" refuses the other number of sources.
    config.keep = "auto"  # "last" for one source; for several, "best" on source validation.

    config.augment = ConfigDict({"min_area": 0.8, "flip": 0.5, "jitter": 0.4})
    config.augment.hue = 0.4 if benchmark else 0.0  # In your own images, colour may be the class.
    config.augment.grey = 0.1 if benchmark else 0.0

    config.model = "timm/resnet50.tv_in1k"
    config.frozen_stages = 0  # Of four.
    config.frozen_norm = True  # Keeps the pretrained batch-norm statistics.
    config.average_from = 0.2  # Weights are averaged from this share of the steps; 1 is never.
    config.stylizer = "compact-vgg16-v1"
    config.max_styles = 256  # In the model's bank, from each source.

    config.method = "erm" if nss else method  # Or "my_file.py:MyClass".
    config.options = ConfigDict()  # Keywords for your own method's class.
    config.rsc = ConfigDict({"muted": 1 / 3, "shares": (0.3, 0.5)})
    config.sagnet = ConfigDict({"adversarial_weight": 0.1, "adversarial_clip": 0.1})
    config.nss = ConfigDict()
    config.nss.enabled = nss  # Wraps `method`.
    config.nss.num_styles = 4
    config.nss.style_spread = 5.0  # Exaggerates the source styles; 1 takes them as they are.
    config.nss.consistency_weight = 5.0 if benchmark == "pacs" else 2.0
    config.nss.sharpness_weight = 0.5
    config.nss.sharpness = "entropy"  # Or "cross_entropy".

    config.optimizer = ConfigDict()
    config.optimizer.name = "adam"  # Or "sgd".
    config.optimizer.learning_rate = 5e-5
    config.optimizer.head_factor = 10.0  # The new head learns this much faster.
    config.optimizer.warmup_steps = 50
    config.optimizer.final_share = 1.0  # Of the learning rate, after a cosine decay.
    config.optimizer.momentum = 0.0
    config.optimizer.weight_decay = 0.0
    config.optimizer.clip_norm = 0.0  # 0 turns clipping off.

    overlays = {
        "": {},
        "paper": _paper(benchmark, method, multi=False),
        "paper_multi": _paper(benchmark, method, multi=True),
        "cpu": _CPU | (_CPU_NSS if nss else {}),
        "smoke": _SMOKE,
    }
    config.update_from_flattened_dict(overlays[overlay])
    return config.lock()  # Setting a misspelt key is now an error.


def _paper(benchmark: str, method: str, *, multi: bool) -> dict[str, Any]:
    """Mehra et al.'s recipe, with RSC's and SagNet's own optimisers."""
    if multi:
        steps, batch_size, rate = (6_000, 16, 1e-3) if method == "nss" else (6_000, 64, 5e-3)
    elif method == "nss":
        steps, batch_size, rate = 2_000 if benchmark == "office_home" else 3_000, 16, 0.01
    else:
        steps, batch_size, rate = (3_000, 128, 0.1) if benchmark == "pacs" else (2_000, 128, 0.01)
    recipe = {
        "protocol": "multi" if multi else "single",
        "steps": steps,
        "batch_size": batch_size,
        "frozen_norm": multi,
        "average_from": 1.0,
        "augment.hue": 0.4,
        "augment.grey": 0.1,
        "nss.style_spread": 1.0,
        "optimizer.name": "sgd",
        "optimizer.learning_rate": rate,
        "optimizer.head_factor": 1.0,
        "optimizer.warmup_steps": 0,
    }
    return recipe | _OWN_OPTIMIZERS.get(method, {})


_OWN_OPTIMIZERS: dict[str, dict[str, Any]] = {
    "rsc": {
        "optimizer.learning_rate": 0.01,
        "optimizer.momentum": 0.9,
        "optimizer.weight_decay": 5e-4,
    },
    "sagnet": {
        "steps": 2_000,
        "optimizer.learning_rate": 0.004,
        "optimizer.momentum": 0.9,
        "optimizer.final_share": 0.0,
    },
}
_CPU: dict[str, Any] = {
    "steps": 400,
    "batch_size": 32,
    "log_every": 10,
    "checkpoint_every": 100,
    "frozen_stages": 2,
    "average_from": 0.4,
    "optimizer.warmup_steps": 20,
}
# Views of one image give nearly the same gradient, so a small budget is better spent on images.
_CPU_NSS = {"batch_size": 16, "nss.num_styles": 2}
_SMOKE = {
    "steps": 4,
    "batch_size": 8,
    "log_every": 2,
    "checkpoint_every": 2,
    "precision": "float32",
    "data.max_per_class": 6,
    "data.size": 32,
    "model": "timm/resnet18.tv_in1k",
    "frozen_stages": 3,
    "max_styles": 16,
    "optimizer.warmup_steps": 0,
}
