"""Remedies that make a pod ask for less."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from bot.diagnosis.case import Case
from bot.diagnosis.fixes.change import Change, Rank, Remedy
from bot.diagnosis.issue import FixKind
from bot.diagnosis.text import Role, Span, listed, name, resource, say
from bot.model.pods import Pod
from bot.model.podspec import Container, PodSpec, Requirements
from bot.model.quantities import UNIT, Resources, exact_quantity, total
from bot.model.workloads import LimitRange

_MI = 2**20 * UNIT
_GI = 2**30 * UNIT
# The round amounts that may be suggested, ascending.
_CORES = (*range(10, 1000, 10), *range(1000, 16_000, 100), *range(16_000, 512_000, 1000))
_BYTES = (
    *range(16 * _MI, _GI, 16 * _MI),
    *range(_GI, 16 * _GI, 256 * _MI),
    *range(16 * _GI, 2048 * _GI, _GI),
)
_RISKS = {
    "cpu": "it may run slowly when the node is busy",
    "memory": "if it needs more than that, it can be evicted or OOM-killed",
    "ephemeral-storage": "if it writes more than that, it can be evicted",
}


def lower_request(case: Case, pod: Pod, scarce: str, ceiling: int) -> Iterator[Remedy]:
    """Caps every container at one amount, so that the biggest gives way first."""
    ours = {each.name for each in (case.template or pod.spec).all_containers}
    containers = [each for each in pod.spec.all_containers if each.name in ours]
    floor = _least_allowed(case, containers, scarce)
    pod_level = pod.spec.resources.requests.get(scarce)
    if pod_level and len(pod.spec.all_containers) > 1:
        # A pod's own request may not be below the sum of its containers'.
        summed = total(each.resources.requests for each in pod.spec.all_containers)
        floor = max(floor, summed.get(scarce, 0))
    now = pod_level or max(
        (each.resources.requests.get(scarce, 0) for each in containers), default=0
    )
    amounts, most = _CORES if scarce == "cpu" else _BYTES, min(now - 1, ceiling)
    caps = amounts[bisect_left(amounts, floor) : bisect_right(amounts, most)][::-1]

    def step(index: int) -> Change:
        cap = caps[index]
        cut = [each.name for each in containers if each.resources.requests.get(scarce, 0) > cap]
        several = cut and len(pod.spec.all_containers) > 1
        return Change(
            say(
                "lower the {} request{} to {}",
                resource(scarce),
                say(" of {}", listed([*map(name, cut)])) if several else (),
                Span(Role.AMOUNT, exact_quantity(scarce, cap)),
            ),
            say(
                "That is {}% less {}: {}.", 100 - cap * 100 // now, resource(scarce), _RISKS[scarce]
            ),
            edit=partial(_capped, scarce, cap, frozenset(cut)),
        )

    if caps:
        yield Remedy(FixKind.LOWER_REQUEST, Rank.ASK_FOR_LESS, scarce, step, len(caps))


def forgot_millis(spec: PodSpec) -> int | None:
    """The 500 of a "cpu: 500" that was surely meant as 500m."""
    asked = (each.resources.requests.get("cpu", 0) for each in spec.all_containers)
    return next((amount // UNIT for amount in asked if _lacks_unit(amount)), None)


def corrected_unit(spec: PodSpec) -> Remedy:
    def in_millis(amounts: Resources) -> Resources:
        cpu = amounts.get("cpu", 0)
        return Resources(amounts | {"cpu": cpu // UNIT}) if _lacks_unit(cpu) else amounts

    def corrected(container: Container) -> Container:
        asked = container.resources
        resources = Requirements(in_millis(asked.requests), in_millis(asked.limits))
        return replace(container, resources=resources)

    change = Change(
        say("correct the {} request to {}", resource("cpu"), name(f"{forgot_millis(spec)}m")),
        say("It is right only if thousandths of a core were meant."),
        edit=lambda each: each.with_containers(corrected),
    )
    return Remedy.single(FixKind.LOWER_REQUEST, Rank.TYPO, "cpu", change)


def _lacks_unit(cpu: int) -> bool:
    """Nobody asks for 50 or 250 cores, though 64 or 96 may well be meant."""
    return cpu > 0 and cpu % (50 * UNIT) == 0


def _least_allowed(case: Case, containers: list[Container], scarce: str) -> int:
    """A request below this would be refused by one of the namespace's LimitRanges."""
    floors = [0]
    highest_limit = total(each.resources.limits for each in containers).get(scarce, 0)
    for limit_range in case.snapshot.all(LimitRange, case.namespace):
        for limit in limit_range.spec.limits or ():
            floors.append(limit.min.get(scarce, 0))
            if ratio := limit.max_limit_request_ratio.get(scarce):
                floors.append(-(-highest_limit * UNIT // ratio))
    return max(floors)


def _capped(scarce: str, cap: int, names: frozenset[str], spec: PodSpec) -> PodSpec:
    def capped(asked: Requirements) -> Requirements:
        return replace(asked, requests=Resources(asked.requests | {scarce: cap}))

    if spec.resources.requests.get(scarce, 0) > cap:
        spec = replace(spec, resources=capped(spec.resources))
    return spec.with_containers(
        lambda each: replace(each, resources=capped(each.resources)) if each.name in names else each
    )
