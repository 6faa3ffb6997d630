"""Speed measurements. They need PyTorch, and are no part of the package."""
