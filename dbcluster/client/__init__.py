"""The Python client. It speaks only the public SQL, and the command line is built on it."""
