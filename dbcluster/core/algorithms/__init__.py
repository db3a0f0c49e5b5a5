"""The clustering algorithms. Each has a record in `dbcluster/algorithms.py`."""
