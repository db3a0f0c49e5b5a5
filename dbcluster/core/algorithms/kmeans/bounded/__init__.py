"""k-means with bounds on the clusters' sizes, for the option `size`. Start at fit.py."""
