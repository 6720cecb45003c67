"""The loops over pixels, compiled by Numba."""
