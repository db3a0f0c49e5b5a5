"""The long-lived worker: it claims jobs, and supervises the process that runs them."""
