"""What sets each cluster apart, in the source's own units."""

from dbcluster.core.explain.explanation import Explanation, explain
from dbcluster.core.explain.rules.rule_induction import WholeSource

__all__ = ["Explanation", "WholeSource", "explain"]
