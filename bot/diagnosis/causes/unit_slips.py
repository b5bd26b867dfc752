"""Amounts that were surely written in the wrong unit."""

from typing import NamedTuple

from bot.diagnosis.pod_fit import is_device
from bot.diagnosis.text import Text, counted, name, say
from bot.model.podspec import PodSpec, requests_of
from bot.model.quantities import GI, MI, UNIT, exact_quantity

_MOST_CORES = 500
# A cache can mean 256Gi on two cores, and a cut by 1,024 would kill it.
_MOST_MEMORY_PER_CORE = 250 * GI


class UnitSlip(NamedTuple):
    resource: str
    written: int
    meant: int
    reading: str  # what Kubernetes takes the amount for

    @property
    def text(self) -> Text:
        written, meant = (exact_quantity(self.resource, one) for one in (self.written, self.meant))
        return say(
            "{} means {}: did you mean {}?",
            name(f"{self.resource}: {written}"),
            self.reading,
            name(meant),
        )

    @property
    def risk(self) -> Text:
        is_cut = self.resource == "memory" and self.meant < self.written
        harm = ": if it needs more, it can be evicted or OOM-killed" if is_cut else ""
        return say("It is right only if that is the unit that was meant{}.", harm)


def oversized_request(spec: PodSpec, resource_name: str, largest_node: int) -> UnitSlip | None:
    """A request that is too big for any node, only because of its unit."""
    if resource_name == "cpu":
        return _oversized_cpu(spec)
    asked, requests = _largest_request(spec, resource_name), requests_of(spec)
    # A pod that needs hundreds of gigabytes also needs cores or devices to match.
    cpu = slip.meant if (slip := _oversized_cpu(spec)) else requests.get("cpu", 0)
    has_few_cores = cpu <= 2 * UNIT and asked * UNIT > cpu * _MOST_MEMORY_PER_CORE
    is_small = has_few_cores and not any(map(is_device, requests))
    is_huge = asked >= max(100 * GI, 2 * largest_node) and asked % GI == 0
    if resource_name == "memory" and is_small and is_huge:
        return UnitSlip(
            "memory", asked, asked // 1024, "gibibytes" if asked % (1024 * GI) else "tebibytes"
        )
    return None


def _oversized_cpu(spec: PodSpec) -> UnitSlip | None:
    asked, requests = _largest_request(spec, "cpu"), requests_of(spec)
    cores = asked // UNIT
    for suffix in (MI, 10**6 * UNIT):
        if asked and asked % suffix == 0:
            return UnitSlip("cpu", asked, asked // suffix, "millions of cores")
    # A round number of cores is meant only on a machine that exists, with memory to match.
    is_meant = cores < _MOST_CORES and requests.get("memory", 0) >= cores * GI
    if asked and asked % (50 * UNIT) == 0 and not is_meant:
        return UnitSlip("cpu", asked, cores, f"{cores} whole cores")
    return None


def _largest_request(spec: PodSpec, resource_name: str) -> int:
    return max(one.resources.requests.get(resource_name, 0) for one in spec.all_containers)


def tiny_memory_limit(spec: PodSpec) -> UnitSlip | None:
    """A memory limit within which no process can start."""
    for asked in (spec.resources, *(container.resources for container in spec.all_containers)):
        limit = asked.limits.get("memory", 0)
        size = limit // UNIT
        if 0 < limit < 16 * UNIT:  # the API server stores 2000m as 2
            reading = "less than one byte" if not size else f"about {counted(size, 'byte')}"
            return UnitSlip("memory", limit, limit * MI, reading)
        if 0 < size <= 2**16:
            return UnitSlip("memory", limit, size * MI, counted(size, "byte"))
    return None
