"""The names of the arrays that layers pass around."""

from jaxtyping import Array, Float

type Maps = Float[Array, "batch height width channels"]
type Kernel = Float[Array, "size size inputs outputs"]
