"""Detectors in PyTorch: their parts, checkpoints and export."""

from edgedet.errors import needs_extra

with needs_extra("train", "Training and exporting"):
    import timm  # noqa: F401
