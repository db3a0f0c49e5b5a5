"""Whether the clusters can be trusted, in plain words."""

from collections.abc import Iterator
from typing import NamedTuple

from dbcluster.algorithms import ALGORITHMS
from dbcluster.report.queries import Results
from dbcluster.report.roster import Roster
from dbcluster.report.wording import counted, percent

# Kaufman and Rousseeuw's bands of the mean silhouette.
_SEPARATIONS = (
    (0.7, "clearly separated"),
    (0.5, "well separated"),
    (0.25, "only loosely separated"),
    (-2.0, "barely separated"),
)
TITLES = {
    "natural": "Natural groups",
    "reproducible": "A sound division",
    "arbitrary": "An arbitrary division",
}
_DOMINANT_SHARE = 0.9
_LEAST_GROUP_SIZE, _LEAST_GROUP_SHARE = 5, 0.01  # as runs.structure asks of a group


class Verdict(NamedTuple):
    title: str
    tone: str  # "good", "fair" or "poor"
    text: str


def judge(results: Results, roster: Roster) -> Verdict | None:
    """None for labels that were evaluated with neither features nor known classes."""
    run = results.run
    # The sizes in a scoring say nothing of its model, nor do all groups' sizes of any one group.
    has_own_sizes = not (run.verdict and (run.task == "score" or run.group_by))
    found = _by_sizes(roster) if has_own_sizes else None
    found = found or _by_structure(results, roster) or _by_silhouette(results, roster)
    remarks = " ".join(_remarks(results, roster))
    if found:
        return found._replace(text=f"{found.text} {remarks}".strip())
    return Verdict("Labels only", "fair", remarks) if remarks else None


def _by_sizes(roster: Roster) -> Verdict | None:
    """A few far rows give a high silhouette, so the sizes are asked first."""
    noun, total = roster.noun, sum(roster.sizes)
    if not total:
        return Verdict(f"No {noun}s", "poor", f"No row lies in a {noun}.")
    if roster.count == 1:
        return Verdict("One group", "poor", f"There is one {noun}, so nothing is told apart.")
    largest, rest = roster.sizes[0], total - roster.sizes[0]
    if largest < _DOMINANT_SHARE * total:
        return None
    held = f"One {noun} holds {largest:,} rows, and that leaves {rest:,} for any other."
    if roster.sizes[1] < _LEAST_GROUP_SIZE or rest < _LEAST_GROUP_SHARE * total:
        advice = "That sets a few odd rows aside, and does not divide the rest."
        return Verdict("One group and a few rows", "poor", f"{held} {advice}")
    advice = "The few may be worth a look, but most rows are not told apart."
    return Verdict("One large group", "fair", f"{held} {advice}")


def _by_structure(results: Results, roster: Roster) -> Verdict | None:
    run, noun = results.run, roster.noun
    match run.verdict:
        case "natural":
            tone = "good"
            text = f"The {noun}s are distinct kinds, with few rows between them."
            if (silhouette := results.metric("silhouette")) is not None and run.task != "score":
                if silhouette >= 0.5:
                    text += f" They are {_separation(silhouette)}."
                elif not _follows_chains(results):
                    text += " They lie close together, though."
        case "reproducible":
            tone = "good"
            text = (
                f"The rows shade into each other, with no gaps between the {noun}s. But another "
                "sample of the rows is divided in much the same way, so you can work with them. A "
                "row near a border could belong to either side."
            )
        case "arbitrary":
            tone = "poor"
            text = (
                f"Nothing in the rows calls for these {noun}s. They tell you no more than bands "
                "that you drew yourself."
            )
        case _:
            return None
    if run.group_by:
        text += f" Each {run.group_by} has its own verdict, and this one holds for the most rows."
    if run.task == "score":
        text = f"This was the verdict on version {run.version} at its fit. {text}"
    return Verdict(TITLES[run.verdict], tone, text)


def _by_silhouette(results: Results, roster: Roster) -> Verdict | None:
    """For runs that stored no `structure`."""
    if (silhouette := results.metric("silhouette")) is None:
        return None
    if any(each.code == "weak_structure" for each in results.warnings):
        return Verdict("Perhaps arbitrary", "poor", "The warning below says why.")
    if silhouette < 0.5 and _follows_chains(results):
        text = "The silhouette is low, but it undervalues the winding shapes this method can find."
        return Verdict("Hard to judge", "fair", text)
    words = _separation(silhouette)
    tone = "good" if silhouette >= 0.5 else "fair" if silhouette >= 0.25 else "poor"
    return Verdict(words.capitalize(), tone, f"The {roster.noun}s are {words}.")


def _separation(silhouette: float) -> str:
    return next(words for least, words in _SEPARATIONS if silhouette >= least)


def _follows_chains(results: Results) -> bool:
    traits = ALGORITHMS.get(results.run.algorithm)
    return bool(traits and traits.finds_any_shape) or results.run.linkage == "single"


def _remarks(results: Results, roster: Roster) -> Iterator[str]:
    noun = roster.noun
    if roster.noise.size and roster.count:
        share = percent(roster.noise.size / results.run.n_rows)
        yield f"They leave {counted(roster.noise.size, 'row')} ({share}) as noise, in no {noun}."
    sure = [
        (each.probability, cluster.size)
        for each in results.certainties
        if (cluster := roster.by_cluster.get(each.cluster))
    ]
    if len(sure) > 1:
        mean = sum(p * size for p, size in sure) / sum(size for _, size in sure)
        yield f"On average, the model is {percent(mean)} sure of a row's {noun}."
    if (ari := results.metric("ari")) is not None:
        words = "closely" if ari >= 0.8 else "partly" if ari >= 0.2 else "hardly"
        yield f"The {noun}s {words} match the known classes."
