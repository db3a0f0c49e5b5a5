"""Lets the lists of members and moves download whole. Superset stops at 500,000 rows by default."""

TABLE_VIZ_MAX_ROW_SERVER = 100_000_000
SQL_MAX_ROW = 100_000_000
