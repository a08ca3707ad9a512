"""One module a part. Each has `run()`, which yields tables."""
