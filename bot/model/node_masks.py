"""Sets of nodes as bit masks, so that a rule is checked on 5,000 nodes in a few operations."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from itertools import accumulate
from operator import or_
from typing import TypeVar

Mask = int
V = TypeVar("V")

_FEW_VALUES = 32


def union(masks: Iterable[Mask]) -> Mask:
    return reduce(or_, masks, 0)


def lowest(mask: Mask) -> Mask:
    return mask & -mask


def nth(mask: Mask, skipped: int) -> Mask:
    """Returns one node of the mask, after skipping this many from its highest bit."""
    ends = range(1, mask.bit_length())
    return 1 << bisect_left(ends, True, key=lambda end: (mask >> end).bit_count() <= skipped)


def grouped(values: Sequence[V]) -> dict[V, Mask]:
    """Maps each value to the nodes that have it. The nth value is the nth node's."""
    having = dict.fromkeys(values, 0)
    if len(having) > _FEW_VALUES:
        for index, value in enumerate(values):
            having[value] |= 1 << index
        return having
    # With a byte for each node, a value's mask is read as binary digits, without a loop.
    codes = {value: code for code, value in enumerate(having)}
    row = bytes(map(codes.__getitem__, reversed(values)))
    return {
        value: int(row.translate((b"0" * code + b"1").ljust(256, b"0")), 2)
        for value, code in codes.items()
    }


def by_first_node(groups: Mapping[V, Mask]) -> dict[V, Mask]:
    """Returns the groups that are not empty, ordered by their first node as in `grouped`."""
    occupied = (value for value in groups if groups[value])
    return {value: groups[value] for value in sorted(occupied, key=lambda key: lowest(groups[key]))}


class NodesByAmount:
    """An index of nodes, sorted by an amount such as free memory."""

    def __init__(self, having: Mapping[int, Mask]) -> None:
        self._amounts = sorted(having)
        self._below = list(accumulate(map(having.__getitem__, self._amounts), or_, initial=0))

    def below(self, amount: int) -> Mask:
        return self._below[bisect_left(self._amounts, amount)]

    def top(self, among: Mask) -> Mask:
        """Returns the nodes in `among` that have the largest amount."""
        covering = bisect_left(self._below, True, key=lambda below: not among & ~below)
        return among & ~self._below[covering - 1]
