"""Builds the manual: the reference pages from the code, and then the site."""
