"""Which columns tell what a cluster is worth.

`profiles` has a share of the total for every column with no negative value, but a share of all
ages means nothing. A wrong total misleads more than a missing one, so a column counts only where
its name says that it adds up, or where it is one of several that look like spending by product.
"""

from collections.abc import Collection, Mapping

from dbcluster.core.data.column_names import names_a_population, words_of

_LEAST_PRODUCTS, _LEAST_SPEND = 3, 20  # long-tailed columns, and the mean of each
_MONEY = {
    "revenue", "revenues", "sales", "sale", "turnover", "profit", "profits", "spend", "spent",
    "spending", "amount", "amt", "mnt", "monetary", "purchase", "purchases", "payment", "payments",
    "paid", "balance", "cost", "costs", "charge", "charges", "fee", "fees", "deposits", "donations",
    "gdp", "ltv", "clv", "mrr", "arr", "gmv", "budget", "expenditure", "expenses", "debt", "assets",
}  # fmt: skip
_OTHER_TOTALS = {
    "employees", "orders", "transactions", "quantity", "qty", "units", "items", "visits",
    "sessions", "clicks", "count", "total", "num", "income", "salary", "earnings", "customers",
    "users", "students", "passengers", "calls", "births", "deaths", "cases", "claims", "votes",
    "views", "emissions",
}  # fmt: skip
# These make a column a level, a rate or a time, whatever else its name says.
_LEVELS = {
    "avg", "average", "mean", "median", "min", "minimum", "max", "maximum", "limit", "per", "rate",
    "ratio", "pct", "percent", "share", "frequency", "freq", "score", "index", "rank", "rating",
    "level", "density", "price", "age", "recency", "tenure", "since", "last", "days", "date",
    "log", "capita", "percap", "pc", "std", "growth", "change", "time", "duration", "p",
}  # fmt: skip


def choose_amounts(means: Mapping[str, float], long_tailed: Collection[str]) -> list[str]:
    """Money first, then spending by product, then counts; the largest mean first in each."""
    words = {name: set(words_of(name)) for name in means}
    summable = sorted((n for n in means if not words[n] & _LEVELS), key=lambda n: (-means[n], n))
    products = [name for name in summable if name in long_tailed and means[name] >= _LEAST_SPEND]
    found = [
        *(name for name in summable if words[name] & _MONEY and "num" not in words[name]),
        *(products if len(products) >= _LEAST_PRODUCTS else []),
        *(name for name in summable if words[name] & _OTHER_TOTALS or names_a_population(name)),
    ]
    # sales_2023 would only repeat sales_2024.
    by_series: dict[frozenset[str], str] = {}
    for name in found:
        by_series.setdefault(frozenset(words[name]), name)
    return list(by_series.values())
