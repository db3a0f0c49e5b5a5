"""Estimates how much longer a running job will take, for `jobs.seconds_left`."""

from dbcluster.pipeline.phase_monitor import SPANS
from dbcluster.service.messages import Advance


class TimeLeft:
    """Starts from the estimate that was made at the insert, and turns to the measured pace."""

    def __init__(self, expected_seconds: float) -> None:
        self._expected = expected_seconds
        self._phase_began = {"read": 0.0}
        self._read_seconds = 0.0

    def update(self, advance: Advance, elapsed: float) -> float:
        in_phase = elapsed - self._phase_began.setdefault(advance.phase, elapsed)
        if advance.phase == "read":
            self._read_seconds = elapsed
        start, stop = SPANS[advance.phase]
        share = (advance.progress - start) / (stop - start)
        by_estimate = self._expected - elapsed
        knows_pace = share >= 0.02 and in_phase >= 1
        by_pace = in_phase * (1 - share) / share if knows_pace else in_phase
        # The fit is most of a long estimate, which so counts only until the fit's pace is known.
        if start > SPANS["fit"][0] or (advance.phase == "fit" and knows_pace):
            by_estimate = 0
        to_write = 0 if advance.phase == "write" else self._read_seconds  # about as long as reading
        return round(max(by_estimate, by_pace + to_write, 0), 1)
