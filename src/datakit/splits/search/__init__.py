"""The two searches behind every split. They know arrays of numbers, and nothing of manifests."""
