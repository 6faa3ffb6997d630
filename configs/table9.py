"""The paper's Table 9: ERM against NSS by confidence, from three sources. Its cells are Table 7's.

    rads sweep --config table9 --workdir DIR --config.data.pacs.root=FOLDER \\
        --config.paintings=FOLDER --config.frost=FOLDER

It is sized for accelerators, and has not been run at full size.
"""

from rads_jax.configs import table7

OVERLAYS, get_config = table7.OVERLAYS, table7.get_config
