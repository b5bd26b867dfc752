import re
from collections.abc import Iterable
from difflib import get_close_matches
from functools import lru_cache


def near_misses(
    word: str, candidates: Iterable[str], most: int = 3, cutoff: float = 0.65
) -> list[str]:
    """The candidates that the word could be a slip for, the likeliest first."""
    return [*_near_misses(word, tuple(sorted(candidates)), most, cutoff)]


@lru_cache(maxsize=32)  # A cause and each of its fixes ask the same.
def _near_misses(word: str, candidates: tuple[str, ...], most: int, cutoff: float) -> list[str]:
    by_lower_case = {candidate.lower(): candidate for candidate in candidates if candidate != word}
    matches = get_close_matches(word.lower(), by_lower_case, most, cutoff)
    return [by_lower_case[match] for match in matches]


def is_respelling(one: str, other: str) -> bool:
    """Whether two words differ in no more than case, punctuation and an O for a zero."""
    return len({re.sub(r"\W|_", "", word).lower().replace("o", "0") for word in (one, other)}) == 1
