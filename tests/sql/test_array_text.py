"""Lists in the small result tables, as the server reads them."""

import math

import pytest

from dbcluster.db.results.copy import array_text


@pytest.mark.parametrize(
    ("values", "sql_type"),
    [
        (["", " a ", "NULL", None, 'a"b', "c\\", "{x,y}", "\t\n", "価'"], "text[]"),
        ([[0.1, -5e-324], [math.inf, -math.inf], [1.7976931348623157e308, None]], "float8[]"),
        ([1, -2], "integer[]"),
        ([], "text[]"),
    ],
)
def test_the_server_reads_an_array_as_it_was(ann, values, sql_type):
    assert ann.column(f"SELECT %s::text::{sql_type}", array_text(values)) == [values]
