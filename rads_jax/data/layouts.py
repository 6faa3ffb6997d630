"""Reading domains and classes from the way that folders are arranged."""

import collections
import itertools
import unicodedata
from collections.abc import Collection, Iterable

from rads_jax.data.benchmarks import Benchmark
from rads_jax.data.examples import name_key
from rads_jax.errors import UsageError

# The names of the folders from the root down to some images.
type Folder = tuple[str, ...]
# For each folder that is used, the domain and the class of its images.
type Places = dict[Folder, tuple[str, str]]

LAYOUTS = ("auto", "classes", "domains")
ONLY_DOMAIN = "source"


def own_places(folders: Collection[Folder], layout: str = "auto") -> Places:
    """The places of images kept as `class/...` or as `domain/class/...`.

    Folders that wrap everything, and levels called `images`, are passed through.
    """
    if layout not in LAYOUTS:
        raise UsageError(f"The layout must be one of {', '.join(LAYOUTS)}, not {layout!r}.")
    paths = {f: tuple(x for x in f if name_key(x) != "images") or f for f in folders}
    levels = zip(*paths.values(), strict=False)
    wrappers = len(list(itertools.takewhile(lambda names: len(set(names)) == 1, levels)))
    if layout == "auto":
        layout = _detect({path[wrappers : wrappers + 2] for path in paths.values()})
    elif layout == "domains" and wrappers and {len(p) for p in paths.values()} == {wrappers + 1}:
        wrappers -= 1  # A lone domain looks like a wrapper.

    level = wrappers + (layout == "domains")  # Of the classes.
    if loose := [folder for folder, path in paths.items() if len(path) <= level]:
        wanted = "domain/class/" if layout == "domains" else "class/"
        raise UsageError(
            f"The images in {_shown(loose)} have no class. Keep images as {wanted}image.jpg, with "
            "at least two classes. If that is the wrong layout, set it to classes or domains."
        )
    _check_distinct((path[: depth + 1], path[:depth], path[depth]) for path in paths.values()
                    for depth in range(wrappers, level + 1))  # fmt: skip
    return {
        folder: (_tidy(path[wrappers]) if layout == "domains" else ONLY_DOMAIN, _tidy(path[level]))
        for folder, path in paths.items()
    }


def _detect(tops: set[Folder]) -> str:
    """The layout, from the first two names of each folder of images."""
    inner = {(top[0], name_key(top[1])) for top in tops if len(top) == 2}
    if len({name for _, name in inner}) < len(inner):
        return "domains"
    children = collections.Counter(parent for parent, _ in inner)
    if unclear := [(name,) for name, n in children.items() if n > 1 and (name,) not in tops]:
        raise UsageError(
            f"It is not clear whether the folders in {_shown(unclear)} are classes. If they are, "
            "give the one folder that holds them, or set the layout to domains. If they are parts "
            "of one class, set it to classes."
        )
    return "classes"


def benchmark_places(folders: Collection[Folder], benchmark: Benchmark) -> Places:
    """The places of a benchmark's images, under its own names. Other folders are left out."""
    domains, classes = (
        {name_key(name): name for name in names}
        | {name_key(alias): name for alias, name in benchmark.aliases.items() if name in names}
        for names in (benchmark.domains, benchmark.classes)
    )
    places, homes, strangers = {}, [], []
    for folder in folders:
        keys = [name_key(name) for name in folder]
        depth = max((i for i, key in enumerate(keys[:-1]) if key in domains), default=None)
        # Some copies of VLCS hold every image twice: in `train` or `test`, and in `full`.
        repeated = depth is not None and keys[depth + 1] == "full"
        if depth is None or (repeated and _has_sibling(folder, depth + 1, folders)):
            continue
        if keys[-1] not in classes:
            strangers.append(folder)
            continue
        domain, label = places[folder] = domains[keys[depth]], classes[keys[-1]]
        homes += [(folder[: depth + 1], (), domain), (folder, folder[:-1], label)]
    if strangers:
        raise UsageError(
            f"{benchmark.title} has no class like {_shown(strangers)}. Remove or rename it."
        )
    if not places:
        raise UsageError(
            f"No domain of {benchmark.title} ({', '.join(benchmark.domains)}) was found. Give the "
            f"folder that holds them. To get the data, see {benchmark.source}"
        )
    _check_distinct(homes)
    return places


def _has_sibling(folder: Folder, depth: int, folders: Iterable[Folder]) -> bool:
    return any(f[:depth] == folder[:depth] and f[depth:][:1] != folder[depth:][:1] for f in folders)


def _check_distinct(homes: Iterable[tuple[Folder, Folder, str]]) -> None:
    """Refuses two folders that stand for one name within one scope, such as `Dog` and `dog`."""
    claims = collections.defaultdict(set)
    for folder, scope, name in homes:
        claims[scope, name_key(name)].add(folder)
    for folders in claims.values():
        if len(folders) > 1:
            raise UsageError(
                f"{_shown(folders)} stand for the same name. Merge them, or rename or remove one."
            )


def _tidy(name: str) -> str:
    """A folder's name as one line of valid text."""
    text = unicodedata.normalize("NFC", name).encode(errors="backslashreplace").decode()
    return " ".join(text.split()) or "_"


def _shown(folders: Iterable[Folder]) -> str:
    return " and ".join(
        f"{'/'.join(folder)}/" if folder else "the top folder" for folder in sorted(folders)[:5]
    )
