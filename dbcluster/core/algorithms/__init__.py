"""The clustering algorithms. `table` lists them by name."""
