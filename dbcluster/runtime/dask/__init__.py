"""Runs passes over rows on the workers of a Dask cluster. It needs the extra "dask"."""
