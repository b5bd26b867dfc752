"""Resource amounts. Every amount is a whole number of thousandths, as in the API server."""

import re
from collections.abc import Iterable, Mapping
from fractions import Fraction
from functools import lru_cache
from math import ceil

from bot.model.base import FrozenMap

UNIT = 1000
MI, GI = 2**20 * UNIT, 2**30 * UNIT

_BINARY = {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40, "Pi": 2**50, "Ei": 2**60}
_DECIMAL = {"k": 10**3, "M": 10**6, "G": 10**9, "T": 10**12, "P": 10**15, "E": 10**18}
_SUFFIXES: dict[str, Fraction | int] = {
    "n": Fraction(1, 10**9),
    "u": Fraction(1, 10**6),
    "m": Fraction(1, 10**3),
    "": 1,
    **_DECIMAL,
    **_BINARY,
}
_QUANTITY = re.compile(
    r"([+-]?(?:[0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40})(?:[eE][+-]?[0-9]{1,2})?)([a-zA-Z]*)"
)


class Resources(FrozenMap[int]):
    __slots__ = ()


@lru_cache(maxsize=1024)
def parse_quantity(text: str) -> int:
    match = _QUANTITY.fullmatch(text.strip())
    if not match or match[2] not in _SUFFIXES:
        raise ValueError(f"{text[:40]!r} is not a quantity such as 500m, 2 or 512Mi")
    return ceil(Fraction(match[1]) * _SUFFIXES[match[2]] * UNIT)


def require_quantities(*given: object) -> None:
    """Raises ValueError while an object is decoded, and not later when an answer reads it."""
    for value in given:
        if value is not None:
            parse_quantity(str(value))


def is_bytes(resource: str) -> bool:
    return resource in {"memory", "ephemeral-storage", "storage"} or resource.startswith(
        "hugepages-"
    )


def exact_quantity(resource: str, amount: int) -> str:
    """Formats an amount exactly, as a quantity for a manifest."""
    whole, thousandths = divmod(amount, UNIT)
    if thousandths:
        return f"{amount}m"
    spellings = [str(whole)]
    if whole and is_bytes(resource):
        sizes = _BINARY | _DECIMAL
        spellings += [f"{whole // size}{name}" for name, size in sizes.items() if whole % size == 0]
    return min(spellings, key=len)


def rounded_quantity(resource: str, amount: int) -> str:
    """Formats an amount for display, rounded down so that free capacity is never overstated."""
    exact = exact_quantity(resource, amount)
    if resource == "cpu":
        return exact if amount < UNIT else f"{amount / UNIT:.3f}".rstrip("0").rstrip(".")
    if is_bytes(resource) and len(exact) > len("1000M"):
        for name, size in reversed(_BINARY.items()):
            if amount >= size * UNIT:
                whole, tenths = divmod(amount * 10 // (size * UNIT), 10)
                return f"{whole}.{tenths}{name}" if tenths else f"{whole}{name}"
    return exact


def total(parts: Iterable[Mapping[str, int]]) -> Resources:
    summed: dict[str, int] = {}
    for part in parts:
        for resource, amount in part.items():
            summed[resource] = summed.get(resource, 0) + amount
    return Resources(summed)


def largest(parts: Iterable[Mapping[str, int]]) -> Resources:
    most: dict[str, int] = {}
    for part in parts:
        for resource, amount in part.items():
            most[resource] = max(most.get(resource, 0), amount)
    return Resources(most)


def is_device(resource_name: str) -> bool:
    return resource_name not in {"cpu", "memory", "ephemeral-storage", "pods"}
