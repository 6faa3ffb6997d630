"""The paper's Table 8: ERM against NSS by confidence, from one source. Its cells are Table 1's.

    rads sweep --config table8 --workdir DIR --config.data.pacs.root=FOLDER \\
        --config.paintings=FOLDER --config.frost=FOLDER

It is sized for accelerators, and has not been run at full size.
"""

from rads_jax.configs import table1

OVERLAYS, get_config = table1.OVERLAYS, table1.get_config
