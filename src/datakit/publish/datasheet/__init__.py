"""The datasheet: evidence from the pipeline, and the answers that only a person has."""
