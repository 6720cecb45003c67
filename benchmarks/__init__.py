"""Each module times one feature beside its peers: `python -m benchmarks.<topic>`."""
