"""Flax linen networks."""
