"""Fixes for device claims."""

from collections.abc import Callable, Iterator

from bot.diagnosis.advice import Advice, advice
from bot.diagnosis.causes.devices import (
    AllocatedElsewhere,
    MissingDevices,
    UnusableDeviceClaim,
)
from bot.diagnosis.causes.held_devices import HeldDevices
from bot.diagnosis.causes.missing_device_claims import NEXT_STEPS
from bot.diagnosis.issue import FixKind, FixOwner
from bot.diagnosis.shell import kubectl
from bot.diagnosis.text import Text, listed, name, per_reader, resource, say
from bot.fit.devices.claims import DeviceProblem, classes_by_resource
from bot.fit.devices.inventory import inventory_of

_IMMUTABLE = say("A claim or template cannot be edited: create it anew, and then the pods.")
_NEXT_STEPS = NEXT_STEPS | {
    DeviceProblem.FULL: "Give each pod a claim of its own from a template, in place of {}.",
    DeviceProblem.CLASS_MISSING: "Correct the class in {}, or have its driver installed.",
    DeviceProblem.SELECTOR_FAILS: "Correct the attribute's name or domain in the selector for {}.",
}


def repair_claim(cause: UnusableDeviceClaim) -> Iterator[Advice]:
    summary = say(_NEXT_STEPS[cause.blocker.problem], name(cause.blocker.claim.name))
    risk = _IMMUTABLE if cause.blocker.class_name else ()
    yield advice(FixKind.CORRECT_SPEC, summary, FixOwner.TEAM, risk=risk)


def release_claim(cause: AllocatedElsewhere) -> Iterator[Advice]:
    claim = name(cause.blocker.claim.name)
    summary = say("Give each pod a claim of its own from a template, in place of {}.", claim)
    yield advice(FixKind.CORRECT_SPEC, summary, FixOwner.TEAM)


def provide_devices(cause: MissingDevices) -> Iterator[Advice]:
    need = cause.need or cause.blocker.needs[0]
    option, claim = need.options[-1], cause.blocker.claims[need.claim].name
    class_name = resource(option.request.device_class_name)
    slices = kubectl(cause.snapshot, "get", "resourceslices")
    is_incomplete = option.of_class & inventory_of(cause.snapshot).incomplete
    if not option.of_class or is_incomplete:
        summary = say(
            "Check that the driver for {} runs on each node with such devices.", class_name
        )
        yield advice(FixKind.INVESTIGATE, summary, FixOwner.ADMIN, slices)
        return
    if cause.respelling:
        summary = say(
            "Correct {} to {} in the selector of {}.", *map(name, (*cause.respelling, claim))
        )
        yield advice(FixKind.CORRECT_SPEC, summary, FixOwner.TEAM, risk=_IMMUTABLE)
        return
    is_request = claim in classes_by_resource(cause.snapshot)
    summary = say(
        "If the devices that the cluster has will do, change the {} {} to ask for those.",
        "request for" if is_request else "claim or claim template",
        name(claim),
    )
    yield advice(
        FixKind.CORRECT_SPEC, summary, FixOwner.TEAM, risk=() if is_request else _IMMUTABLE
    )
    yield advice(FixKind.ADD_NODES, say("Provide a node that has such devices."), FixOwner.ADMIN)


def free_devices(cause: HeldDevices) -> Iterator[Advice]:
    def request(may_see: Callable[[str], bool]) -> Text:
        if named := [cause.name_of(one) for one in cause.others if may_see(one.namespace)]:
            owners = "owner" if len(named) == 1 else "owners"
            return say("Ask the {} of {} to free some devices.", owners, listed(named, 2))
        return say("Ask a cluster admin whether other namespaces can free some devices.")

    if cause.others:
        yield advice(FixKind.FREE_HOLDER, per_reader(request), FixOwner.TEAM)
