"""Drops most of a large table's free text as it is read, since keywords need only a sample."""

import zlib
from itertools import compress

import numpy as np

from dbcluster.db.input.chunks import Piece, Slot

MOST_TEXTS = 200_000


def sampled(slot: Slot, piece: Piece, n_rows: int) -> Piece:
    """The piece with NULL for the texts that are dropped. `n_rows` are those of the whole source.

    A text's own hash decides, so the same ones are kept in whatever order the rows arrive.
    """
    if n_rows <= MOST_TEXTS or slot.role not in ("describe", "candidate") or not _is_prose(piece):
        return piece
    hashes = np.array([zlib.crc32(text) for text in piece.names])
    is_kept = hashes < 2**32 * MOST_TEXTS / n_rows
    codes = np.append(np.where(is_kept, np.cumsum(is_kept) - 1, -1), -1).astype(np.int32)
    return Piece(codes[piece.values], list(compress(piece.names, is_kept)))


def _is_prose(piece: Piece) -> bool:
    """Whether the texts have several words, and hardly any is repeated."""
    some = piece.names[:100]
    is_unique = len(piece.names) > 100 and len(piece.names) > 0.99 * (piece.values >= 0).sum()
    return is_unique and sum(text.count(b" ") for text in some) >= 5 * len(some)
