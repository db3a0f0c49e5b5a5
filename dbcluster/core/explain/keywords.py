"""Each cluster's distinctive words and phrases in free text, by keyness (Dunning, 1993).

A term is a word, or a phrase of two or three. Its weight is its part in the Kullback-Leibler
divergence of the cluster from the other rows: p log(p / q), where p and q are the shares of their
rows that use it. It must be used twice as often in the cluster as elsewhere, and pass Dunning's
log-likelihood test. Words like "the" are as common in one cluster as in the next, so no list of
stop words is needed, in any language.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from dbcluster.core.data.arrays import Bools, Floats, Ints
from dbcluster.core.data.columns import Column
from dbcluster.core.explain.cluster_rows import ClusterRows, offsets_of
from dbcluster.core.explain.weighted_sample import sample_counts
from dbcluster.runtime.rowwise import per_row

LEAST_ROWS = 3  # that use a term, so that one person's words are never stored
IN_DESCRIPTION = 5
_PER_CLUSTER = 10
_LEAST_SHARE = 0.03
_LEAST_LIFT = 2.0
_PHRASE_SHARE = 0.6  # of a word's rows, at which a phrase stands in for it
_SAMPLE_CHARACTERS = 3_000_000
_TEXT_CHARACTERS = 2_000
_LONGEST_WORD = 40
_BREAK = ""  # stands for punctuation, and so for the end of a phrase


class Keyword(NamedTuple):
    label: int
    feature: str
    term: str
    weight: float
    rank: int  # within the cluster
    share: float  # of the cluster's rows, those that use the term
    n_rows: int  # the sampled rows of the cluster that use it


def is_name(column: Column) -> bool:
    """Whether free text is short enough to be the name of a place."""
    return _mean_words(column) < 4


def _mean_words(column: Column) -> float:
    some = column.categories[:: 1 + len(column.categories) // 500]
    return sum(len(text.split()) for text in some) / max(len(some), 1)


def is_free_text(column: Column) -> bool:
    """Whether a text column holds sentences or names, rather than a set of categories."""
    if column.kind != "category":
        return False
    n_distinct, words = len(column.categories), _mean_words(column)
    is_unique = 2 * n_distinct > len(column.values)
    return (
        max(map(len, column.categories), default=0) > 400
        or (n_distinct > 20 and is_unique)
        or (words >= 4 and (n_distinct > 20 or is_unique))
        or (words >= 2 and n_distinct > 200)
    )


def find_keywords(texts: Sequence[Column], clusters: ClusterRows) -> list[list[Keyword]]:
    """For each cluster, the best first."""
    found: list[list[Keyword]] = [[] for _ in range(clusters.k)]
    for column in texts:
        for keyword in _distinctive_terms(column, clusters):
            found[keyword.label].append(keyword)
    return [_best(keywords) for keywords in found]


def _distinctive_terms(column: Column, clusters: ClusterRows) -> Iterator[Keyword]:
    texts, labels = _sample_texts(column, clusters)
    words, tokens, token_rows = _tokenise(texts)
    n_texts = np.bincount(labels, minlength=clusters.k + 1)
    if (n_clusters := int(np.count_nonzero(n_texts))) < 2:
        return
    # A cluster of longer texts uses every word in more of its rows, which is not distinctive.
    lengths = np.bincount(labels[token_rows], minlength=clusters.k + 1)
    other_lengths = (lengths.sum() - lengths) / (len(texts) - n_texts)
    verbosity = np.maximum(lengths / np.maximum(n_texts, 1) / np.maximum(other_lengths, 1), 1)

    token_labels, is_word = labels[token_rows], tokens > 0
    starts, terms = np.flatnonzero(is_word), tokens[is_word]
    for length in (1, 2, 3):
        if length > 1:
            starts, terms = _lengthened(tokens, starts, terms, length)
        usage = _count_usage(terms, token_rows[starts], labels, n_texts, clusters.sizes, verbosity)
        lifts = usage.shares / usage.expected_shares
        is_key = (lifts >= _LEAST_LIFT) & (usage.shares >= _LEAST_SHARE)
        is_key &= (usage.n_rows >= LEAST_ROWS) & (usage.labels < clusters.k)
        firsts = starts[usage.occurrences]
        if length == 1:
            is_key &= ~_are_function_words(words, tokens[firsts], lifts, n_clusters)
            key_words = (usage.labels * len(words) + tokens[firsts])[is_key]
            is_key_word = np.isin(token_labels * len(words) + tokens, key_words)
        # A phrase begins and ends with a distinctive word, so "library for" is none.
        is_key &= is_key_word[firsts] & is_key_word[firsts + length - 1]
        is_key &= usage.g2 >= 2 * np.log(len(texts))  # more texts try more terms by chance
        for i in np.flatnonzero(is_key).tolist():
            term = " ".join(words[token] for token in tokens[firsts[i] : firsts[i] + length])
            share, label = float(usage.shares[i]), int(usage.labels[i])
            weight = share * float(np.log(lifts[i]))
            yield Keyword(label, column.name, term, weight, 0, share, int(usage.n_rows[i]))
        # Other clusters' uses of a phrase count against it, so its first word is kept everywhere.
        kept = np.isin(tokens[starts], key_words % len(words))
        starts, terms = starts[kept], terms[kept]


def _are_function_words(words: list[str], used: Ints, lifts: Floats, n_clusters: int) -> Bools:
    """Short words that most clusters use, like "to" and "for", which a set phrase can lift.

    `used` and `lifts` have an entry for each word in each cluster that uses it.
    """
    is_short = np.array([len(word) <= 3 for word in words])
    is_widespread = np.bincount(used, minlength=len(words)) > max(1, n_clusters / 2)
    return (is_short & is_widespread)[used] & (lifts < 5 + n_clusters)


def _sample_texts(column: Column, clusters: ClusterRows) -> tuple[list[str], Ints]:
    """The beginnings of some texts of each cluster, and their labels."""
    has_text = per_row(lambda codes: ~np.isnan(codes), column.values, dtype=np.bool_)
    counts, starts = sample_counts(clusters), offsets_of(clusters.sizes)
    by_cluster = [
        rows[has_text[rows]][:wanted]
        for rows, wanted in zip(np.split(clusters.rows, starts[1:-1]), counts.tolist(), strict=True)
    ]
    labels = np.repeat(np.arange(clusters.k + 1), [len(rows) for rows in by_cluster])
    texts = [column.categories[int(code)] for code in column.values[np.concatenate(by_cluster)]]
    lengths, most = np.array([len(text) for text in texts]), _TEXT_CHARACTERS
    while most > 100 and np.minimum(lengths, most).sum() > _SAMPLE_CHARACTERS:
        most = most * 3 // 4
    beginnings = [text if len(text) <= most else text[:most].rpartition(" ")[0] for text in texts]
    return beginnings, labels


def _tokenise(texts: list[str]) -> tuple[list[str], Ints, Ints]:
    """The distinct words, each token's word and each token's text. Every text ends in a break."""
    texts = [unicodedata.normalize("NFC", text).lower() for text in texts]
    # Python's \w leaves out the vowel signs and joiners of scripts like Devanagari and Persian.
    marks = "".join(c for c in set("".join(texts)) if unicodedata.category(c) in ("Mn", "Mc"))
    letters = rf"[\w{marks}\u200c\u200d]+"
    pattern = re.compile(rf"({letters}(?:['\u2019.@-]{letters})*(?:\+\+)?)|[^\w\s]+")
    numbers: dict[str, int] = defaultdict(count(1).__next__, {_BREAK: 0})
    by_text = [[*map(numbers.__getitem__, pattern.findall(text)), 0] for text in texts]
    tokens = np.array([token for each in by_text for token in each], np.int64)
    words = list(numbers)
    tokens[~np.array([_is_word(word) for word in words])[tokens]] = 0
    return words, tokens, np.repeat(np.arange(len(texts)), [len(each) for each in by_text])


def _is_word(text: str) -> bool:
    """Not a number, an e-mail address or one letter, unless that is a whole syllable."""
    if len(text) == 1:
        return unicodedata.east_asian_width(text) == "W"
    return len(text) <= _LONGEST_WORD and "@" not in text and any(map(str.isalpha, text))


def _lengthened(tokens: Ints, starts: Ints, terms: Ints, length: int) -> tuple[Ints, Ints]:
    """Adds the next word to each term that has one, and numbers the distinct phrases."""
    following = tokens[starts + length - 1]
    pairs = (terms * (tokens.max() + 1) + following)[following > 0]
    return starts[following > 0], np.unique(pairs, return_inverse=True)[1]


class _Usage(NamedTuple):
    """An entry for each term in each cluster that uses it."""

    labels: Ints
    occurrences: Ints  # one of the term's occurrences in the cluster
    n_rows: Ints
    shares: Floats
    expected_shares: Floats  # going by all other rows, as if half a row more used it
    g2: Floats  # the log-likelihood statistic of the 2 x 2 table


def _count_usage(
    terms: Ints, rows: Ints, labels: Ints, n_texts: Ints, sizes: Ints, verbosity: Floats
) -> _Usage:
    """`terms` and `rows` are by occurrence, and `labels` by row, and the rest by cluster."""
    once = np.unique(terms * len(labels) + rows, return_index=True)[1]
    cells = terms[once] * len(n_texts) + labels[rows[once]]
    cells, firsts, n_rows = np.unique(cells, return_index=True, return_counts=True)
    term, label = np.divmod(cells, len(n_texts))

    own, others = n_texts[label], len(labels) - n_texts[label]
    other_rows = np.bincount(term, n_rows)[term] - n_rows
    in_table = n_rows / own * sizes[label]
    other_shares = (np.bincount(term, in_table)[term] - in_table) / (sizes.sum() - sizes[label])
    expected = (other_shares + 0.5 / others) * verbosity[label]
    others = np.maximum(others / verbosity[label], other_rows)
    g2 = _log_likelihood(n_rows, own) + _log_likelihood(other_rows, others)
    g2 = 2 * (g2 - _log_likelihood(n_rows + other_rows, own + others))
    return _Usage(label, once[firsts], n_rows, n_rows / own, expected, g2)


def _log_likelihood(hits: Floats | Ints, trials: Floats | Ints) -> Floats:
    return np.asarray(xlogy(hits, hits / trials) + xlogy(trials - hits, 1 - hits / trials))


def _best(candidates: list[Keyword]) -> list[Keyword]:
    """The heaviest terms that repeat no word. A word gives way to the phrase it mostly is in."""
    candidates = sorted(candidates, key=lambda each: (-each.weight, each.term))[: 20 * _PER_CLUSTER]
    phrases = [each for each in candidates if " " in each.term]
    chosen: list[Keyword] = []
    used: list[str] = []
    for keyword in candidates:
        usual = [
            phrase
            for phrase in phrases
            if f" {keyword.term} " in f" {phrase.term} "
            and phrase.share >= _PHRASE_SHARE * keyword.share
        ]
        for option in [*sorted(usual, key=lambda each: -len(each.term)), keyword]:
            words = option.term.split()
            if not any(_same_stem(word, other) for word in words for other in used):
                chosen.append(option)
                used += words
                break
        if len(chosen) == _PER_CLUSTER:
            break
    chosen.sort(key=lambda each: -each.weight)
    return [keyword._replace(rank=rank) for rank, keyword in enumerate(chosen, start=1)]


def _same_stem(word: str, other: str) -> bool:
    """Such as "font" and "fonts": they differ at most in their last two letters."""
    stem = max(4, len(word) - 2, len(other) - 2)
    return word[:stem] == other[:stem]
