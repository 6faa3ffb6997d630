"""Times the training input pipeline, from files to batches of augmented 224x224 images.

python -m benchmarks.inputs FOLDER_OR_DATA_SET
"""

import itertools
import sys
import time

from benchmarks.harness import peak_gigabytes
from rads_jax.data.augment import Augmentation
from rads_jax.data.examples import class_names
from rads_jax.data.labelled import find_examples
from rads_jax.data.pipelines import training_batches

_BATCH, _BATCHES = 64, 50


def main(root: str) -> None:
    """Prints the rate and the peak memory as more and more images are read."""
    examples = find_examples(root)
    batches = training_batches(
        examples, class_names(examples), 0, _BATCH, size=224, augmentation=Augmentation(), seed=0
    )
    next(batches)
    print("| Images read | A second | A second of one core | Peak GB |\n|---|---|---|---|")
    for turn in range(1, 5):
        wall, cpu = time.perf_counter(), time.process_time()
        count = sum(len(batch["labels"]) for batch in itertools.islice(batches, _BATCHES))
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        print(
            f"| {turn * count} | {count / wall:.0f} | {count / cpu:.0f} | {peak_gigabytes():.2f} |"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
