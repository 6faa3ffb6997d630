"""Test-time neural style smoothing: votes and decisions."""
