"""A big cluster repeats itself, so equal values are kept once."""

from collections.abc import Hashable
from functools import lru_cache
from typing import TypeVar, cast

from msgspec import Struct
from msgspec.structs import replace

H = TypeVar("H", bound=Hashable)
S = TypeVar("S", bound=Struct)

# How many different label sets or specs are remembered for sharing. With fewer than a cluster has
# workloads, each replaced pod keeps a copy of its own, and memory creeps up.
MOST_SHAPES = 16_384


@lru_cache(maxsize=3 * MOST_SHAPES)  # specs, their containers, and owners
def _first_seen(value: Hashable) -> Hashable:
    return value


def shared(value: H) -> H:
    """An equal value seen lately, if there is one, so that this copy can be freed."""
    return cast(H, _first_seen(value))


def sharing(part: S, *fields: str) -> S:
    """For a part that is one of a kind, but has fields in common with many."""
    return replace(part, **{name: shared(getattr(part, name)) for name in fields})
