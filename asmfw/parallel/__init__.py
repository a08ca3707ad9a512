"""Where per-case work runs. Nothing outside this package imports Dask."""
