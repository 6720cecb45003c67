"""Frozen versions as a folder that `datasets.load_dataset` opens."""
