"""The classifier behind a gate: ours or anyone's, with its class names and preprocessing."""

import dataclasses
import os
import pkgutil
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rads_jax.data.tables import read_class_names
from rads_jax.errors import RadsError, UsageError
from rads_jax.models.classifier import Classifier, Preprocessing
from rads_jax.runtime.devices import PrecisionChoice
from rads_jax.runtime.files import PathLike
from rads_jax.runtime.foreign import ForeignModel, Normalize, adopt
from rads_jax.runtime.frameworks import as_function
from rads_jax.runtime.model_files import load_model, pack_model

type Resizing = Preprocessing | Mapping[str, Any]

_ATTRIBUTE = re.compile(r"[\w.]+:[\w.]+")


@dataclasses.dataclass(frozen=True)
class Subject:
    """A model from images in [0, 1] to logits, and how it is used.

    Attributes:
        stated: The options of `Gate` that made it differ from the model as it came.
        foreign: The record of a model that is not one of ours.
    """

    model: Classifier | ForeignModel
    class_names: tuple[str, ...]
    preprocessing: Preprocessing
    stated: dict[str, Any]
    foreign: dict[str, Any] | None = None

    def record(self) -> dict[str, Any]:
        """What identifies it among a run's settings."""
        if not isinstance(self.model, Classifier):
            return dict(self.foreign or {})
        named = dataclasses.replace(
            self.model, class_names=self.class_names, preprocessing=self.preprocessing
        )
        return {"origin": named.origin, "checksum": pack_model(named).checksum()}


def open_subject(
    source: Any,
    class_names: Sequence[str] | PathLike | None,
    preprocessing: Resizing | None,
    normalize: Normalize | None,
    precision: PrecisionChoice,
) -> Subject:
    """Loads `source` if it is a name or a path. The arguments are `Gate`'s."""
    model = _load(source, precision) if isinstance(source, str | os.PathLike) else source
    names = _class_names(model, class_names)
    if isinstance(model, Classifier):
        model.check_head()
        if normalize is not None:
            raise UsageError("This model normalises for itself. Leave normalize (--normalize) out.")
        resizing = _changed(model.preprocessing, preprocessing)
        stated: dict[str, Any] = {} if names == model.class_names else {"class_names": names}
        if resizing != model.preprocessing:
            stated["preprocessing"] = dataclasses.asdict(resizing)
        return Subject(model, names, resizing, stated)

    adapted = as_function(model)
    resizing = _changed(Preprocessing(adapted.size or Preprocessing.size), preprocessing)
    own = adopt(adapted, names, resizing, normalize)
    stated = {key: own.record[key] for key in ("class_names", "normalize")}
    stated["preprocessing"] = {key: own.record[key] for key in ("size", "crop", "interpolation")}
    return Subject(own.model, own.class_names, resizing, stated, own.record)


def _load(source: PathLike, precision: PrecisionChoice) -> Any:
    path = Path(source)
    if path.suffix.lower() == ".onnx":
        if not path.is_file():
            raise UsageError(f"{path} is not a file. Check the path.")
        return path
    if path.exists() or not _ATTRIBUTE.fullmatch(str(source)):
        return load_model(source, precision=precision)
    try:
        return pkgutil.resolve_name(str(source))
    except RadsError:
        raise
    except Exception as error:  # A user's module can raise anything.
        raise UsageError(
            f"{source} could not be imported: {type(error).__name__}: {error}. It is "
            "module:attribute, as in my_model:net for `net` in my_model.py in this folder."
        ) from error


def _changed(own: Preprocessing, given: Resizing | None) -> Preprocessing:
    if isinstance(given, Preprocessing):
        return given
    changes: dict[str, Any] = {
        key: tuple(x) if isinstance(x, list) else x for key, x in (given or {}).items()
    }
    if strange := changes.keys() - dataclasses.asdict(own).keys():
        raise UsageError(f"preprocessing has no {min(strange)}. It has size, crop, interpolation.")
    return dataclasses.replace(own, **changes)


def _class_names(model: Any, given: Sequence[str] | PathLike | None) -> tuple[str, ...]:
    if isinstance(given, str | os.PathLike):
        given = read_class_names(Path(given))
    own = model.class_names if isinstance(model, Classifier) else ()
    names = own if given is None else tuple(map(str, given))
    if own and len(names) != len(own):
        raise UsageError(
            f"The model has {len(own)} classes, and {len(names)} class names were given. "
            "Give one name for each, in a file one on each line with no header."
        )
    if own and model.open_set and names[-1] != own[-1]:
        raise UsageError(f"The last class of an open-set model must keep the name {own[-1]}.")
    if len(set(names)) < len(names):
        repeated = next(name for i, name in enumerate(names) if name in names[:i])
        raise UsageError(f"Two classes are named {repeated!r}. Give each its own name.")
    return names
