"""Amounts that were surely written in the wrong unit."""

from typing import NamedTuple

from bot.diagnosis.pod_fit import is_device
from bot.diagnosis.text import Text, counted, name, say
from bot.model.podspec import PodSpec, requests_of
from bot.model.quantities import GI, MI, UNIT, exact_quantity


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


def oversized_request(spec: PodSpec, resource_name: str, largest_node: int) -> UnitSlip | None:
    """A request that is too big for any node, only because of its unit."""
    asked = max(
        container.resources.requests.get(resource_name, 0) for container in spec.all_containers
    )
    if resource_name == "cpu" and asked:
        for suffix in (MI, 10**6 * UNIT):
            if asked % suffix == 0:
                return UnitSlip("cpu", asked, asked // suffix, "millions of cores")
        if asked % (50 * UNIT) == 0:  # nobody asks for 50 or 250 cores, unlike 64 or 96
            return UnitSlip("cpu", asked, asked // UNIT, f"{asked // UNIT} whole cores")
    # A pod that needs hundreds of gigabytes also needs cores or devices to match.
    requests = requests_of(spec)
    is_small = requests.get("cpu", 0) <= 2 * UNIT and not any(map(is_device, requests))
    is_huge = asked >= max(100 * GI, 2 * largest_node) and asked % GI == 0
    if resource_name == "memory" and is_small and is_huge:
        return UnitSlip("memory", asked, asked // 1024, "gibibytes")
    return None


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
