"""What the run did and found, in plain sentences and a few headline figures."""

from collections.abc import Iterator

from dbcluster.algorithms import ALGORITHMS
from dbcluster.report.measures import PSI_CHANGED, PSI_MOVED
from dbcluster.report.queries import Record, Results
from dbcluster.report.roster import Roster
from dbcluster.report.wording import counted, figure, listed, percent

# Kaufman and Rousseeuw's bands of the mean silhouette.
_SEPARATIONS = (
    (0.7, "clearly separated"),
    (0.5, "well separated"),
    (0.25, "only loosely separated"),
    (-2.0, "barely separated"),
)


def title(results: Results, roster: Roster) -> str:
    run = results.run
    if run.task == "score":
        return f"{run.source}, scored by {run.model}"
    found = counted(roster.count, roster.noun) if roster.count else f"No {roster.noun}s"
    return f"{found} in {run.source}"


def sentences(results: Results, roster: Roster) -> list[str]:
    steps = _action, _choice_of_k, _leftovers, _separation, _agreement, _movement, _drift
    return [sentence for step in steps for sentence in step(results, roster)]


def headline_figures(results: Results, roster: Roster) -> Iterator[tuple[str, str]]:
    yield "Rows", f"{results.run.n_rows:,}"
    yield f"{roster.noun.title()}s", f"{roster.count:,}"
    if (silhouette := results.metric("silhouette")) is not None:
        yield "Silhouette", f"{silhouette:.2f}"
    between, total = results.metric("bss"), results.metric("tss")
    if between is not None and total and roster.count > 1:
        yield "Spread explained", percent(between / total)
    if (ari := results.metric("ari")) is not None:
        yield "Adjusted Rand", f"{ari:.2f}"
    if roster.n_noise:
        yield "Noise", percent(roster.n_noise / results.run.n_rows)
    elif (outliers := results.metric("outlier_share")) is not None:
        yield "Outliers", percent(outliers)


def settings(results: Results) -> dict[str, str]:
    run, features = results.run, results.features
    shown = {
        "Source": run.source,
        "Key": run.key,
        "Features": listed([_feature_name(each) for each in features], most=100),
        "Log of": listed([each.feature for each in features if each.log], most=100),
        "Algorithm": run.algorithm,
        "Linkage": run.linkage,
        "Distance": (features or run.distance_name == "precomputed") and run.distance_name,
        "Scale": features and run.settings["scale"],
        "Weights": ", ".join(f"{name}: {w:g}" for name, w in run.settings["weights"].items()),
        "Minimum points": run.min_points,
        "Seed": run.task != "score" and str(run.settings["seed"]),
        "Owner": run.owner,
    }
    return {name: str(value) for name, value in shown.items() if value}


def _feature_name(feature: Record) -> str:
    if feature.kind == "vector":
        return f"{feature.feature} ({counted(feature.width, 'dimension')})"
    return feature.feature


def _action(results: Results, roster: Roster) -> Iterator[str]:
    run = results.run
    rows, groups = counted(run.n_rows, "row"), counted(roster.count, roster.noun)
    names = listed([_feature_name(each) for each in results.features])
    basis = f" by {names}" if names else ""
    match run.task:
        case "evaluate":
            yield f"The labels in the column {run.labels} put {rows} in {groups}."
            if names:
                yield f"They are measured{basis}."
        case "cut":
            height = run.settings["height"]
            where = "" if height is None else f" at height {figure(height, 6)}"
            yield f"Cutting the tree of run {run.base_run}{where} put {rows} in {groups}{basis}."
        case "score":
            yield f"Version {run.version} of {run.model} placed {rows} in its {groups}{basis}."
        case _:
            method = ALGORITHMS[run.algorithm].title
            linkage = f" with {run.linkage} linkage" if run.linkage else ""
            if roster.count:
                yield f"{method}{linkage} grouped {rows} into {groups}{basis}."
            else:
                yield f"{method} found no {roster.noun} among {rows}{basis}."


def _choice_of_k(results: Results, roster: Roster) -> Iterator[str]:
    if results.k_scores and results.run.k_reason:
        yield results.run.k_reason


def _separation(results: Results, roster: Roster) -> Iterator[str]:
    if (silhouette := results.metric("silhouette")) is None:
        return
    traits = ALGORITHMS.get(results.run.algorithm)
    follows_chains = (traits and traits.finds_any_shape) or results.run.linkage == "single"
    if any(each.code == "weak_structure" for each in results.warnings):
        yield f"The {roster.noun}s may be arbitrary: see the warning."
    elif results.run.structure == "reproducible":
        yield f"No gaps part the {roster.noun}s, but resampled rows give much the same ones."
    elif results.run.structure == "natural" and silhouette < 0.5 and not follows_chains:
        yield f"The {roster.noun}s are natural groups, though they lie close together."
    elif silhouette < 0.5 and follows_chains:
        yield "The silhouette is low, but it undervalues the winding shapes this method can find."
    else:
        words = next(words for least, words in _SEPARATIONS if silhouette >= least)
        yield f"The {roster.noun}s are {words}."
    if (largest := results.sizes[0] / results.run.n_rows) >= 0.9:
        yield f"One {roster.noun} holds {percent(largest)} of the rows."


def _leftovers(results: Results, roster: Roster) -> Iterator[str]:
    if roster.n_noise and roster.count:
        yield f"That leaves {counted(roster.n_noise, 'row')} as noise, in no {roster.noun}."
    if results.run.n_excluded:
        yield f"The run left out {counted(results.run.n_excluded, 'row')}."


def _agreement(results: Results, roster: Roster) -> Iterator[str]:
    if (ari := results.metric("ari")) is not None:
        words = "closely" if ari >= 0.8 else "partly" if ari >= 0.2 else "hardly"
        yield f"The {roster.noun}s {words} match the known classes."


def _movement(results: Results, roster: Roster) -> Iterator[str]:
    known = [each for each in results.transitions if each.from_segment_id is not None]
    if total := sum(each.n_rows for each in known):
        stayed = sum(each.n_rows for each in known if each.from_segment_id == each.to_segment_id)
        yield f"Of the rows labelled before, {percent(stayed / total)} kept their segment."
    if retired := [each.segment_name for each in results.segments if each.event == "retired"]:
        yield f"This version retires {listed(retired)}."


def _drift(results: Results, roster: Roster) -> Iterator[str]:
    features = [each for each in results.drift if each.kind == "feature" and each.psi is not None]
    changed = [each.feature for each in features if each.psi > PSI_CHANGED]
    moved = [each.feature for each in features if PSI_MOVED <= each.psi <= PSI_CHANGED]
    if changed:
        yield f"Since the fit, {listed(changed)} changed markedly, so consider a refit."
    elif moved:
        yield f"Since the fit, {listed(moved)} moved somewhat."
    elif features:
        yield "No feature has drifted since the fit."
