"""Runs a job's passes over its rows on the workers of a Dask cluster."""

from dbcluster.pipeline.distributed.cluster import connect
from dbcluster.pipeline.distributed.reading import read_shards

__all__ = ["connect", "read_shards"]
