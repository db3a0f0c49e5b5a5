"""Which columns tell what a cluster is worth.

`profiles` has a share of the total for every column with no negative value, but a share of all
ages means nothing. Only a column's name and shape can say whether it adds up.
"""

from collections.abc import Collection, Sequence

from dbcluster.core.data.column_names import words_of

_MOST_AMOUNTS = 3
_MONEY = {
    "revenue", "sales", "sale", "turnover", "profit", "spend", "spent", "spending", "amount",
    "amt", "monetary", "purchases", "payments", "paid", "balance", "cost", "charges", "fees",
    "deposits", "donations", "gdp", "ltv", "clv", "mrr", "arr", "gmv", "budget",
}  # fmt: skip
_OTHER_TOTALS = {
    "population", "pop", "inhabitants", "residents", "employees", "orders", "transactions",
    "quantity", "qty", "units", "items", "visits", "sessions", "clicks", "count", "total", "num",
    "income", "salary", "earnings",
}  # fmt: skip
# These make a column a level, a rate or a time, whatever else its name says.
_LEVELS = {
    "avg", "average", "mean", "median", "min", "minimum", "max", "maximum", "limit", "per", "rate",
    "ratio", "pct", "percent", "share", "frequency", "freq", "score", "index", "rank", "rating",
    "level", "density", "price", "age", "recency", "tenure", "since", "last", "days", "date",
    "log",
}  # fmt: skip


def choose_amounts(columns: Sequence[str], long_tailed: Collection[str]) -> list[str]:
    """Money first, then long-tailed columns, then counts and the like, each in the given order."""
    words = {name: set(words_of(name)) for name in columns}
    summable = [name for name in columns if not words[name] & _LEVELS]
    chosen = [
        *(name for name in summable if words[name] & _MONEY and "num" not in words[name]),
        *(name for name in summable if name in long_tailed),
        *(name for name in summable if words[name] & _OTHER_TOTALS),
    ]
    return list(dict.fromkeys(chosen))[:_MOST_AMOUNTS]
