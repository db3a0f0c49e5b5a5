"""A short SQL condition for each cluster. Start at `rule_induction`."""
