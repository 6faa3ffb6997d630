"""`rads inspect`: everything that a model, stylizer or bank holds."""

from typing import Any

from clu import parameter_overview

from rads_jax.runtime import shipped
from rads_jax.runtime.container import Container
from rads_jax.runtime.files import PathLike
from rads_jax.runtime.model_files import load_model, pack_model, read_weights


def inspect(source: PathLike, *, arrays: bool = False) -> tuple[dict[str, Any], str]:
    """Verifies a file or name, and gives its header and, if asked, a table of its arrays."""
    path = shipped.resolve(source)
    _, stored = read_weights(path if path.is_file() else source)
    if not isinstance(stored, Container):
        stored = pack_model(load_model(source))
    header = dict(stored.header)
    for section, tree in stored.arrays.items():
        header[section] = header[section] | {
            "values": int(parameter_overview.count_parameters(tree))
        }
    table = (
        parameter_overview.get_parameter_overview(stored.arrays, include_stats=False)
        if arrays
        else ""
    )
    return header, table
