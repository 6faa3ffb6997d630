"""`python -m rads_jax` is the `rads` command."""

from rads_jax.cli.main import main

if __name__ == "__main__":
    main()
