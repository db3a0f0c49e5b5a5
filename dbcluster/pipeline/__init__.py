"""One job, from its input to its stored run. `job.py` has the phases in order."""
