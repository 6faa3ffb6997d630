"""Shipped configs. Each module's `get_config(overlay)` gives an `ml_collections.ConfigDict`."""
