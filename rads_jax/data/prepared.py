"""Writing and reading TFDS data sets of `array_record` files, without TensorFlow or a network."""

import contextlib
import functools
import io
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import tensorflow_datasets as tfds
from PIL import Image

from rads_jax.data.examples import Example, class_names, name_key
from rads_jax.data.images import ImageFile, Packed, open_picture
from rads_jax.data.layouts import ONLY_DOMAIN
from rads_jax.errors import RadsError, UsageError
from rads_jax.runtime.progress import Progress

# TFDS holds a whole shard in memory while it writes it.
_SHARD_BYTES = 128 * 2**20
_SPLITS = {"train": False, "validation": True}


class _OfflineInfo(tfds.core.DatasetInfo):
    def initialize_from_bucket(self) -> None:
        """TFDS would otherwise look the data set's name up on Google Cloud Storage."""


class _Builder(tfds.core.ShardBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    name = "rads_images"
    VERSION = tfds.core.Version("1.0.0")

    def __init__(
        self, examples: Sequence[Example], read: Callable[[ImageFile], bytes], folder: Path
    ) -> None:
        self._examples, self._read = examples, read
        super().__init__(data_dir=folder, file_format="array_record")

    def _info(self) -> tfds.core.DatasetInfo:
        features = {
            "image": tfds.features.Image(shape=(None, None, None)),
            "label": tfds.features.ClassLabel(names=class_names(self._examples)),
            "domain": tfds.features.ClassLabel(names=sorted({x.domain for x in self._examples})),
            "name": tfds.features.Text(),
        }
        return _OfflineInfo(
            builder=self,
            description="Labelled images, from `rads data prepare`.",
            features=tfds.features.FeaturesDict(features),
            supervised_keys=("image", "label"),
            disable_shuffling=True,
        )

    def _shard_iterators_per_split(self, dl_manager: Any) -> dict[str, list[Any]]:
        splits = {
            split: _shards([x for x in self._examples if bool(x.held_out) == held_out])
            for split, held_out in _SPLITS.items()
        }
        return {
            split: [functools.partial(self._records, shard) for shard in shards]
            for split, shards in splits.items()
            if shards
        }

    def _records(self, shard: Sequence[Example]) -> Iterator[tuple[int, dict[str, Any]]]:
        labels = {name_key(name): name for name in self.info.features["label"].names}
        for index, example in enumerate(shard):
            record = {
                "image": self._read(example.file),
                "label": labels[name_key(example.label)],
                "domain": example.domain,
                "name": example.name.encode(errors="backslashreplace"),
            }
            yield index, record


def write_dataset(
    examples: Sequence[Example], folder: Path, shrink: int | None, progress: Progress
) -> None:
    """Writes the data set into `folder`. Its `dataset_info.json` comes last.

    Args:
        examples: Of image files on disk.
        folder: It must exist.
        shrink: Pictures with a longer short side are shrunk to this. Others keep their bytes.
        progress: Told of each image.
    """
    done = 0

    def read(file: ImageFile) -> bytes:
        nonlocal done
        progress("Writing", done := done + 1, len(examples))
        return (shrink and _shrunk(file, shrink)) or file.read_bytes()

    draft = folder / ".draft"
    shutil.rmtree(draft, ignore_errors=True)
    try:
        builder = _Builder(examples, read, draft.resolve())
        config = tfds.download.DownloadConfig(try_download_gcs=False)
        with contextlib.redirect_stdout(None):  # TFDS announces a download that it does not make.
            builder.download_and_prepare(download_config=config)
        files = Path(builder.data_dir).iterdir()
        for path in sorted(files, key=lambda path: path.name == "dataset_info.json"):
            path.replace(folder / path.name)
    except RuntimeError as error:  # How array_record reports a failed write.
        raise OSError(f"{folder} cannot be written: {error}") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def read_dataset(folder: Path) -> list[Example]:
    """The `train` and `validation` splits of any data set with an `image` and a class `label`."""
    try:
        builder = tfds.builder_from_directory(folder.resolve())
        _check_usable(builder.info, folder)
        return [
            example
            for split in _SPLITS.keys() & builder.info.splits.keys()
            for example in _split(builder, split, folder)
        ]
    except RadsError:
        raise
    except Exception as error:  # TFDS, protobuf and array_record each have their own.
        raise RadsError(
            f"The data set in {folder} cannot be read ({error}). Copy or prepare it again."
        ) from error


def _check_usable(info: Any, folder: Path) -> None:
    features = dict(info.features.items())
    if not (
        info.file_format == tfds.core.FileFormat.ARRAY_RECORD
        and isinstance(features.get("image"), tfds.features.Image)
        and isinstance(features.get("label"), tfds.features.ClassLabel)
        and "train" in info.splits
    ):
        raise UsageError(
            f"The data set in {folder} must be in the array_record format, with a train split, an "
            "`image` and a class `label`. Prepare it with file_format='array_record'."
        )


def _split(builder: Any, split: str, folder: Path) -> Iterator[Example]:
    # TFDS's decoder would leave RGBA and CMYK as they are, so images go through our own loader.
    records = builder.as_data_source(split, decoders={"image": tfds.decode.SkipDecoding()})
    features = dict(builder.info.features.items())
    labels, domains = features["label"].names, getattr(features.get("domain"), "names", None)
    held_out = _SPLITS[split] if "validation" in builder.info.splits else None

    def image(index: int) -> bytes:
        return records[index]["image"]

    for index in range(len(records)):
        record = records[index]
        if record["label"] < 0:  # TFDS's mark for no label, which would index the last class.
            raise UsageError(
                f"Record {index} of {split} in {folder} has no label. Prepare the data set with "
                "labelled images only."
            )
        name = record["name"].decode() if builder.name == _Builder.name else f"{split}/{index:09}"
        domain = domains[record["domain"]] if domains else ONLY_DOMAIN
        file = Packed(f"{folder}: {name}", functools.partial(image, index))
        yield Example(domain, labels[record["label"]], name, file, held_out)


def _shards(examples: Sequence[Example]) -> list[list[Example]]:
    shards: list[list[Example]] = []
    room = 0
    for example in examples:
        if room <= 0:
            shards.append([])
            room = _SHARD_BYTES
        shards[-1].append(example)
        room -= Path(str(example.file)).stat().st_size
    return shards


def _shrunk(file: ImageFile, side: int) -> bytes | None:
    picture = open_picture(file, side)
    scale = side / min(picture.size)
    if scale >= 1:
        return None
    size = round(picture.width * scale), round(picture.height * scale)
    encoded = io.BytesIO()
    picture.resize(size, Image.Resampling.LANCZOS).save(encoded, "JPEG", quality=95)
    return encoded.getvalue()
