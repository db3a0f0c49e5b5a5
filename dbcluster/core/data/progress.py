"""How long work tells how far it is."""

from collections.abc import Callable

# Takes the share done, from 0 to 1. Cheap, and safe to call from any thread.
Progress = Callable[[float], None]


def silent(share: float) -> None:
    """For work that nobody watches."""


def part(progress: Progress, start: float, stop: float) -> Progress:
    """The progress of a step that takes up `start` to `stop` of the whole."""
    return lambda share: progress(start + (stop - start) * share)
