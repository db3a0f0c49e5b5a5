"""Times dbcluster beside its peers. Run with `make bench`."""
