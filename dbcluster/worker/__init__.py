"""Claims jobs, supervises the process that runs them, and the pipeline that it runs."""
