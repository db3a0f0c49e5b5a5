"""What changed in a model: who moved since its last labels, and what drifted since its fit."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from dbcluster.core.data.arrays import NOISE
from dbcluster.report.cards import is_share
from dbcluster.report.queries import DRAWN_CLUSTERS, DRAWN_COLUMNS, Record, Results
from dbcluster.report.roster import Cluster, Roster
from dbcluster.report.wording import counted, listed, moment, percent, shortened

PSI_MOVED, PSI_CHANGED = 0.1, 0.25
_DISTANCE = "(distance to centre)"  # a row of `drift` that is no column
_MOST_TARGETS = 6


class Flow(NamedTuple):
    origin: Cluster | None  # None for rows that had no label
    n_rows: int
    n_stayed: int
    targets: list[tuple[Cluster, int]]  # where the others went, the most first
    n_elsewhere: int


class Movement(NamedTuple):
    text: str
    flows: list[Flow]
    note: str


class Shift(NamedTuple):
    name: str
    before: str
    after: str
    reading: str
    psi: float


class Drift(NamedTuple):
    text: str
    shares: list[tuple[Cluster, float, float]]  # at the fit, and now
    features: list[Shift]
    note: str


def headlines(results: Results) -> Iterator[str]:
    """What a reader should know even if they read no further."""
    run = results.run
    n_known, n_moved = _count_moves(results)
    if n_known:
        moved = f"{counted(n_moved, 'row')} ({percent(n_moved / n_known)})" if n_moved else "No row"
        since = f" since {moment(run.compared_at)}" if run.compared_at else ""
        yield f"{moved} changed segment{since}."
    if retired := [each.segment_name for each in results.segments if each.event == "retired"]:
        yield f"This version retires {listed([shortened(name, 60) for name in retired])}."
    if not run.is_partial and (drifted := _drifted(results)):
        yield drifted


def movement(results: Results, roster: Roster) -> Movement | None:
    by_origin: defaultdict[int | None, Counter[int]] = defaultdict(Counter)
    for each in results.moves:
        if each.n_rows:
            by_origin[each.from_segment_id][each.to_segment_id] = each.n_rows
    if not by_origin:
        return None

    def flow(origin: int | None) -> Flow:
        counts = by_origin[origin].copy()
        n_rows = counts.total()
        n_stayed = 0 if origin is None else counts.pop(origin, 0)
        targets = [(roster.segment(to), n) for to, n in counts.most_common(_MOST_TARGETS)]
        n_elsewhere = counts.total() - sum(n for _, n in targets)
        segment = None if origin is None else roster.segment(origin)
        return Flow(segment, n_rows, n_stayed, targets, n_elsewhere)

    order = sorted(by_origin, key=lambda each: (each is None, -by_origin[each].total()))
    run, (n_known, n_moved) = results.run, _count_moves(results)
    given = f"on {moment(run.compared_at)}" if run.compared_at else "before"
    text = f"Counted from the labels that version {results.moves[0].from_version} had {given}."
    if n_known:
        text += f" Of the rows labelled then, {percent(1 - n_moved / n_known)} kept their segment."
    is_cut = len(order) > DRAWN_CLUSTERS
    note = f"These are the {DRAWN_CLUSTERS} largest of {len(order):,}." if is_cut else ""
    return Movement(text, [flow(each) for each in order[:DRAWN_CLUSTERS]], note)


def drift(results: Results, roster: Roster) -> Drift | None:
    if not results.drift:
        return None
    run, features = results.run, _features(results)
    sentences = [f"Counted from the fit of version {run.version} on {moment(run.fitted_at)}."]
    if run.is_partial:
        sentences.append(
            f"Only {run.n_rows:,} of the model's {run.n_total:,} rows were scored. The shares are "
            "of all rows, but the columns' figures are of the scored ones, and may differ from the "
            "fit's just because of how those were picked."
        )
    else:
        sentences += [_drifted(results), _distances(results)]

    now = {each.segment_id: each.value for each in results.drift if each.kind == "share"}
    if run.is_partial:
        now = dict.fromkeys(now, 0.0)
        for each in results.moves:
            now[each.to_segment_id] = now.get(each.to_segment_id, 0) + each.n_total / run.n_total
    shares = [
        (roster.segment(each.segment_id), each.fit_value, now[each.segment_id])
        for each in results.drift
        if each.kind == "share" and (each.segment_id != NOISE or each.fit_value or each.value)
    ]
    shares.sort(key=lambda share: -abs(share[2] - share[1]))
    is_cut = max(len(shares), len(features)) > DRAWN_COLUMNS
    flags = {each.feature for each in results.profiles if each.category is None and is_share(each)}
    return Drift(
        " ".join(filter(None, sentences)),
        sorted(shares[:DRAWN_COLUMNS], key=lambda share: -share[2]),
        [_shift(each, each.feature in flags) for each in features[:DRAWN_COLUMNS]],
        f"Each list has the {DRAWN_COLUMNS} that changed most." if is_cut else "",
    )


def _count_moves(results: Results) -> tuple[int, int]:
    """The run's rows that had a label, and those of them that now have another."""
    known = [each for each in results.moves if each.from_segment_id is not None]
    moved = [each for each in known if each.from_segment_id != each.to_segment_id]
    return sum(each.n_rows for each in known), sum(each.n_rows for each in moved)


def _features(results: Results) -> list[Record]:
    found = [each for each in results.drift if each.kind == "feature" and each.psi is not None]
    return [each for each in found if each.feature != _DISTANCE]


def _reading(psi: float) -> str:
    if psi > PSI_CHANGED:
        return "changed markedly"
    return "moved somewhat" if psi >= PSI_MOVED else "stable"


def _drifted(results: Results) -> str:
    if not (features := _features(results)):
        return ""
    if (worst := features[0].psi) < PSI_MOVED:
        return "No feature has drifted since the fit."
    names = [each.feature for each in features if _reading(each.psi) == _reading(worst)]
    advice = ", so consider a refit" if worst > PSI_CHANGED else ""
    return f"Since the fit, {listed(names)} {_reading(worst)}{advice}."


def _distances(results: Results) -> str:
    """The only sign of drift in an embedding, and an early one elsewhere."""
    found = next((each for each in results.drift if each.feature == _DISTANCE), None)
    if not (found and found.fit_value and found.value is not None):
        return ""
    growth = found.value / found.fit_value - 1
    if found.psi < PSI_MOVED or growth < 0.05:
        return "The segments fit their rows about as well as they did."
    far = f"{percent(growth)} farther" if growth < 1 else f"{growth + 1:,.1f} times as far"
    return f"On average, rows now lie {far} from the middle of their segment: a looser fit."


def _shift(feature: Record, is_flag: bool) -> Shift:
    """A category has no mean, so only its reading shows."""
    before, after = feature.fit_text or "", feature.value_text or ""
    if is_flag and before and after:
        before, after = percent(feature.fit_value, 1), percent(feature.value, 1)
    return Shift(feature.feature, before, after, _reading(feature.psi), feature.psi)
