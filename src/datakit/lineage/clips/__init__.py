"""Copies of clips: the image matcher aligns two scenes, and their motion decides."""
