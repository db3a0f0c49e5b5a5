"""Where a job reads, writes and computes."""

from dbcluster.db.connect import open_engine


class Connections:
    def __init__(
        self, url: str, source_url: str | None = None, dask_address: str | None = None
    ) -> None:
        self.engine = open_engine(url)
        self.source_engine = open_engine(source_url) if source_url else self.engine
        self.urls = {self.engine: url, self.source_engine: source_url or url}
        self.dask_address = dask_address
