"""`rads data prepare`: a TFDS data set from a folder or an archive."""

import dataclasses
from pathlib import Path

from rads_jax.data.archives import unpacked
from rads_jax.data.benchmarks import find_benchmark
from rads_jax.data.examples import by_domain, class_names, fingerprint, in_order
from rads_jax.data.images import check_readable
from rads_jax.data.labelled import DATASET_INFO, find_examples
from rads_jax.data.prepared import write_dataset
from rads_jax.data.splits import apply_lists
from rads_jax.errors import UsageError
from rads_jax.runtime.files import PathLike, check_output_folder, claim
from rads_jax.runtime.progress import Progress, silent


@dataclasses.dataclass(frozen=True)
class Prepared:
    """Each domain's number of images, the classes, and any departure from the published counts."""

    domains: dict[str, int]
    class_names: tuple[str, ...]
    notes: list[str]


def prepare(
    source: PathLike,
    out: PathLike,
    *,
    benchmark: str = "",
    layout: str = "auto",
    lists: PathLike = "",
    shrink: int | None = None,
    progress: Progress = silent,
) -> Prepared:
    """Writes the labelled images in `source` to the folder `out`.

    Args:
        source: A folder, or a zip or tar archive, of class folders or of domains of them.
        out: A new or empty folder.
        benchmark: The public benchmark that `source` is a copy of, if any.
        layout: `classes`, `domains`, or `auto` to tell from the folders.
        lists: A folder of split lists, which then decide the `validation` split.
        shrink: Shrink larger pictures to a short side of this many pixels.
        progress: Told of each image.
    """
    known, out = find_benchmark(benchmark), Path(out)
    check_output_folder(out)
    with unpacked(Path(source)) as root:
        if (root / DATASET_INFO).exists():
            raise UsageError(f"{source} holds a data set already. Train on it as it is.")
        examples = find_examples(root, known, layout)
        if lists:
            examples = in_order(apply_lists(examples, Path(lists)))
        check_readable([example.file for example in examples], "Checking", progress)
        with claim(out, {"job": "prepare", "data": fingerprint(examples), "shrink": shrink}):
            if not (out / DATASET_INFO).exists():
                write_dataset(examples, out, shrink, progress)
    counts = {domain: len(members) for domain, members in by_domain(examples).items()}
    notes = known.differences(dict.fromkeys(known.domains, 0) | counts) if known else []
    return Prepared(counts, class_names(examples), notes)
