"""How good a clustering is, how many clusters to ask for, and whether there are any."""
