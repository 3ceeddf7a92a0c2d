"""Spelling suggestions for error messages."""

import difflib
from collections.abc import Iterable


def find_closest_name(query: str, names: Iterable[str], min_similarity: float = 0.6) -> str | None:
    return next(iter(difflib.get_close_matches(query, names, 1, min_similarity)), None)


def find_misspelt_name(word: str, names: Iterable[str]) -> str | None:
    """Match more strictly than `find_closest_name`, for a `word` that may also be a constant."""
    return find_closest_name(word, names, 0.8) if len(word) > 3 else None
