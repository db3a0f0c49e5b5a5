"""The steps of the Python scripts that dbcluster is timed beside."""

import io
import itertools
from urllib.parse import quote

import adbc_driver_postgresql.dbapi as adbc
import connectorx
import numpy as np
import pyarrow as pa

from benchmarks.service import Service

EXPERT = "expert's script"
_table_numbers = itertools.count()


def new_table() -> str:
    return f"script_labels_{next(_table_numbers)}"


def read_arrow(service: Service, query: str, by_id: bool = True) -> pa.Table:
    """connectorx, on two connections where an integer id lets it split the query."""
    url = f"postgresql://bench@{quote(str(service.server.folder), safe='')}/bench"
    split = {"partition_on": "id", "partition_num": 2} if by_id else {}
    return connectorx.read_sql(url, query, return_type="arrow", **split)


def as_matrix(table: pa.Table, names: list[str]) -> np.ndarray:
    return np.column_stack([table[name].to_numpy() for name in names])


def read_vectors(service: Service, table: str, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Binary COPY straight into numpy, as neither connectorx nor ADBC knows pgvector."""
    buffer = io.BytesIO()
    query = f"COPY (SELECT id, embedding FROM {table}) TO STDOUT (FORMAT BINARY)"
    with service.connection.cursor().copy(query) as copy:
        for block in copy:
            buffer.write(block)
    layout = [("_", "V6"), ("id", ">i8"), ("__", "V8"), ("embedding", ">f4", width)]
    rows = np.frombuffer(buffer.getbuffer()[19:-2], layout)
    return rows["id"].astype(np.int64), rows["embedding"].astype(np.float32)


def write_labels(service: Service, keys: np.ndarray | pa.ChunkedArray, labels: np.ndarray) -> None:
    """ADBC's bulk ingest into a new table, then its index."""
    table = new_table()
    with adbc.connect(service.url) as connection, connection.cursor() as cursor:
        cursor.adbc_ingest(table, pa.table({"id": keys, "cluster": labels.astype(np.int32)}))
        cursor.execute(f"CREATE INDEX ON {table} (id)")
        connection.commit()
