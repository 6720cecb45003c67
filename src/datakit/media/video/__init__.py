"""Clips: decoding, measuring, sampling and writing them."""
