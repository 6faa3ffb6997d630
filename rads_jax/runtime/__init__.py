"""Devices, files, pretrained weights and the training loop."""
