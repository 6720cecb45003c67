"""Frozen versions: their files, how they grow, and what may be withdrawn from them."""
