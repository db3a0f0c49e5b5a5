"""How well each cluster comes back when the rows are resampled (Hennig's clusterboot)."""

from contextlib import suppress

import numpy as np

from dbcluster.algorithms import Algorithm
from dbcluster.core.algorithms.clustering import Clustering, Problem
from dbcluster.core.data.arrays import NOISE, Floats, Labels
from dbcluster.core.data.counting import weigh_pairs
from dbcluster.core.data.findings import Measure
from dbcluster.core.data.progress import Progress, part
from dbcluster.errors import UnreachableKError
from dbcluster.options import Options


def measure_stability(
    problem: Problem, algorithm: Algorithm, clustering: Clustering, progress: Progress
) -> Measure:
    """Each cluster's mean best Jaccard similarity over the refits, and the mean of those."""
    k, n_rows, n_refits = clustering.k, problem.space.n_rows, problem.options.stability
    if k == 0:
        return Measure("stability", None, note="Every row is noise.")
    rng = np.random.default_rng(problem.options.seed)
    totals, counts, n_done = np.zeros(k), np.zeros(k), 0
    for refit in range(n_refits):
        rows = np.zeros(n_rows, np.bool_)
        rows[rng.integers(n_rows, size=n_rows)] = True
        kept = float(rows.mean())
        options = refit_options(problem.options, clustering, kept, int(rng.integers(2**32)))
        resample = Problem(problem.space.keep(rows), options, None, problem.sampled_share * kept)
        share = part(progress, refit / n_refits, (refit + 1) / n_refits)
        with suppress(UnreachableKError):
            labels = _refit(resample, algorithm, 0 if clustering.found_own_k else k, share)
            best = _best_jaccards(clustering.labels[rows], labels, resample.space.weights, k)
            totals += np.nan_to_num(best)
            counts += ~np.isnan(best)
            n_done += 1
        share(1.0)

    if not counts.any():
        return Measure("stability", None, note="No resample had enough rows for these clusters.")
    means = totals / np.where(counts > 0, counts, np.nan)
    note = f"Mean best Jaccard similarity over {n_done} of {n_refits} bootstrap refits."
    return Measure("stability", float(np.nanmean(means)), None, note, means)


def refit_options(options: Options, clustering: Clustering, kept: float, seed: int) -> Options:
    """The run's options, with what it chose held fixed and no starting rows."""
    chosen = {
        name: clustering.chosen[name] for name in clustering.chosen.keys() & Options.model_fields
    }
    options = options.model_copy(update=chosen)
    changes: dict[str, object] = {"seed": seed}
    if isinstance(options.init, list):
        changes["init"] = "auto"
    if options.size and kept < 1:
        fewest, most = options.size  # with some room, as a resample's weight varies
        changes["size"] = [fewest and fewest * kept * 0.9 // 1, most and most * kept * 1.1 + 1]
    if options.min_points is not None and options.min_points > 2:
        # The same eps now holds only the kept share of a row's neighbours.
        changes["min_points"] = 1 + max(1, round((options.min_points - 1) * kept))
    return options.model_copy(update=changes)


def _refit(problem: Problem, algorithm: Algorithm, k: int, progress: Progress) -> Labels:
    if algorithm.takes_k and k > problem.space.n_rows:
        raise UnreachableKError("The resample has fewer rows than clusters.")
    clusterer = algorithm.begin(problem, part(progress, 0, algorithm.shared_work))
    return clusterer(k, part(progress, algorithm.shared_work, 1)).labels


def _best_jaccards(original: Labels, refitted: Labels, weights: Floats, k: int) -> Floats:
    """By original cluster; NaN where the resample holds none of its rows."""
    old, new, shared = weigh_pairs(original, refitted, weights)
    old_sizes, new_sizes = np.bincount(old + 1, shared, k + 1), np.bincount(new + 1, shared)
    jaccards = shared / (old_sizes[old + 1] + new_sizes[new + 1] - shared)
    best = np.zeros(k + 1)
    np.maximum.at(best, old + 1, np.where(new == NOISE, 0.0, jaccards))
    return np.where(old_sizes > 0, best, np.nan)[1:]
