"""The option `group_by`: each group is run as a job of its own would be, and the results merged.

`split` makes each group's job and rows, `running` takes them through the usual phases, and `merge`
joins their tables into one run, with the figures of `summary` for the run as a whole.
"""
