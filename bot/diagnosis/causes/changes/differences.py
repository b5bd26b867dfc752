"""The differences between two pod templates that can keep a pod Pending."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from bot.diagnosis.issue import Cause
from bot.diagnosis.phrases import requirements
from bot.diagnosis.text import Role, Span, Text, measure, name, resource, say, taint
from bot.diagnosis.unit_slips import tiny_memory_limit
from bot.fit.node_affinity import NAME_FIELD, alternatives
from bot.model.base import Labels
from bot.model.nodes import Taint
from bot.model.podspec import (
    Container,
    PodAffinityTerm,
    PodSpec,
    SpreadConstraint,
    Volume,
    host_ports_of,
    requests_of,
)
from bot.model.quantities import exact_quantity, total
from bot.simulate.pod_defaults import without_merged_label_keys

T = TypeVar("T")


class Difference(NamedTuple):
    causes: Collection[Cause]  # those that it can bring about
    text: Text  # follows "Revision 2"
    subject: str = ""  # the resource or the name that the trouble must be about, if any


@lru_cache(maxsize=512)
def differences(old: PodSpec, new: PodSpec) -> tuple[Difference, ...]:
    return (*_resources(old, new), *_nodes(old, new), *_rules(old, new), *_names(old, new))


def reverted(spec: PodSpec, old: PodSpec, new: PodSpec) -> PodSpec:
    """A pod's spec with the change from `old` to `new` undone, keeping what admission added."""
    plain_fields = {
        field: getattr(old, field)
        for field in PodSpec.__struct_fields__
        if getattr(old, field) != getattr(new, field)
    }

    def named(field: str) -> tuple[Container | Volume, ...]:
        before, after = ({part.name: part for part in getattr(one, field)} for one in (old, new))
        kept = {
            part.name: part
            for part in getattr(spec, field)
            if part.name in before or part.name not in after
        }
        return tuple(
            (kept | {key: part for key, part in before.items() if part != after.get(key)}).values()
        )

    added = [toleration for toleration in spec.tolerations if toleration not in new.tolerations]
    selector = {
        key: value for key, value in spec.node_selector.items() if key not in new.node_selector
    }
    merged = {field: named(field) for field in ("containers", "init_containers", "volumes")}
    return replace(
        spec,
        **plain_fields
        | merged
        | {
            "tolerations": (*old.tolerations, *added),
            "node_selector": Labels(selector | old.node_selector),
        },
    )


def _resources(old: PodSpec, new: PodSpec) -> Iterator[Difference]:
    before, after = requests_of(old), requests_of(new)
    causes = Cause.RESOURCES, Cause.NOT_CREATED
    for key, asked in after.items():
        if key not in before:
            yield Difference(causes, say("added a request for {}", measure(key, asked)), key)
        elif asked > before[key]:
            yield Difference(
                causes, say("raised {} {}", resource(key), _from_to(key, before[key], asked)), key
            )
    before, after = (
        total(container.resources.limits for container in one.containers) for one in (old, new)
    )
    for key, limit in after.items():
        if key in before and limit != before[key]:
            text = say("changed the {} limit {}", resource(key), _from_to(key, before[key], limit))
            if limit > before[key]:
                yield Difference([Cause.NOT_CREATED], text, key)
            elif tiny_memory_limit(new) and key == "memory":
                yield Difference([Cause.CONFIGURATION], text)


def _from_to(resource_name: str, old: int, new: int) -> Text:
    amounts = (Span(Role.AMOUNT, exact_quantity(resource_name, one)) for one in (old, new))
    return say("from {} to {}", *amounts)


def _nodes(old: PodSpec, new: PodSpec) -> Iterator[Difference]:
    before, after = (
        [rule for rules in alternatives(spec) for rule in rules if rule.key != NAME_FIELD]
        for spec in (old, new)
    )
    added, dropped = _not_in(after, before), _not_in(before, after)
    if added and dropped:
        text = say(
            "changed its nodes from those {} to those {}",
            requirements(dropped),
            requirements(added),
        )
        yield Difference([Cause.SELECTOR], text)
    elif added:
        yield Difference([Cause.SELECTOR], say("began to require a node {}", requirements(added)))
    elif dropped and len(alternatives(new)) < len(alternatives(old)):
        yield Difference([Cause.SELECTOR], say("stopped allowing nodes {}", requirements(dropped)))
    for toleration in _not_in(old.tolerations, new.tolerations):
        spelled = Taint(toleration.key or "every taint", toleration.value).label
        verb = (
            "changed" if any(kept.key == toleration.key for kept in new.tolerations) else "dropped"
        )
        yield Difference([Cause.TAINT], say("{} the toleration for {}", verb, taint(spelled)))


def _rules(old: PodSpec, new: PodSpec) -> Iterator[Difference]:
    def rules(spec: PodSpec) -> dict[str, Sequence[PodAffinityTerm | SpreadConstraint]]:
        spec = without_merged_label_keys(spec)
        return {
            "pod affinity": spec.affinity.pod_affinity.required,
            "anti-affinity": spec.affinity.pod_anti_affinity.required,
            "spread": [rule for rule in spec.topology_spread_constraints if rule.is_hard],
        }

    for (what, before), after in zip(rules(old).items(), rules(new).values(), strict=True):
        for rule in _not_in(after, before):
            verb = "changed its" if len(after) <= len(before) else "added a required"
            cause = Cause.SPREAD if what == "spread" else Cause.POD_AFFINITY
            yield Difference([cause], say("{} {} on {}", verb, what, name(rule.topology_key)))
    for port in _not_in(host_ports_of(new), host_ports_of(old)):
        yield Difference([Cause.HOST_PORT], say("added host port {}", name(str(port.host_port))))


def _names(old: PodSpec, new: PodSpec) -> Iterator[Difference]:
    def names(spec: PodSpec) -> dict[tuple[Cause, str, str], str]:
        found = {
            (Cause.NO_SCHEDULER, "scheduler", ""): spec.scheduler_name,
            (Cause.NOT_CREATED, "priority class", ""): spec.priority_class_name,
            (Cause.NOT_CREATED, "runtime class", ""): spec.runtime_class_name,
            (Cause.NOT_CREATED, "service account", ""): spec.service_account_name,
        }
        found |= {(Cause.IMAGE, "image", one.name): one.image for one in spec.all_containers}
        found |= {
            (Cause.INIT_CONTAINER, "init image", one.name): one.image
            for one in spec.init_containers
        }
        return found | {
            (Cause.VOLUME, "volume claim", volume.name): volume.persistent_volume_claim.claim_name
            for volume in spec.volumes
            if volume.persistent_volume_claim
        }

    before = names(old)
    for key, value in names(new).items():
        cause, what, _ = key
        if value and (was := before.get(key, "")) != value:
            text = (
                say("changed the {} from {} to {}", what, name(was), name(value))
                if was
                else say("added the {} {}", what, name(value))
            )
            yield Difference([cause], text, subject="" if cause is Cause.INIT_CONTAINER else value)


def _not_in(items: Iterable[T], others: Collection[T]) -> list[T]:
    return [item for item in items if item not in others]
