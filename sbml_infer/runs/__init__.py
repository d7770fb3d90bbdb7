"""The one driver: seeds, progress, checkpoints and workers."""
