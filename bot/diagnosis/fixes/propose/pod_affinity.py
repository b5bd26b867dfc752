"""Fixes for pod affinity and anti-affinity."""

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from bot.diagnosis.advice import Advice, advice
from bot.diagnosis.causes.pod_affinity import (
    OtherPodsAntiAffinity,
    OwnAntiAffinity,
    UnmetPodAffinity,
    place_name,
)
from bot.diagnosis.fixes.candidate import Candidate, Change, Rank
from bot.diagnosis.issue import FixKind, FixOwner
from bot.diagnosis.phrases import namespace_name, pod_names
from bot.diagnosis.references import did_you_mean
from bot.diagnosis.text import name, say
from bot.model.nodes import HOSTNAME
from bot.model.podspec import PodAffinity, PodSpec, Preference


def relax_affinity(cause: UnmetPodAffinity) -> Iterator[Candidate]:
    key = cause.blocker.term.topology_key
    if cause.in_other_namespaces:
        there = cause.in_other_namespaces[0].namespace
        change = Change(
            say("let its pod affinity look in the namespace {}", namespace_name(there)),
            say("It is right only if that namespace's pod is the one that was meant."),
            edit=partial(_looking_in, there, cause.pod.namespace),
        )
        yield Candidate.single(FixKind.CORRECT_SELECTOR, Rank.TYPO, there, change)
    change = Change(
        say("make its pod affinity a preference"),
        say("The pod may then run far from the one that it wants to be near."),
        edit=partial(_preferring, "pod_affinity", key),
    )
    yield Candidate.single(FixKind.RELAX_RULE, Rank.LOOSEN, f"affinity {key}", change)


def start_other_pod(cause: UnmetPodAffinity) -> Iterator[Advice]:
    is_slip = did_you_mean(cause.snapshot, cause.pod, "pod affinity", "namespace")
    if not (cause.blocker.companions or cause.lacks_key or is_slip):
        yield advice(FixKind.INVESTIGATE, say("Start {}.", cause.wanted), FixOwner.TEAM)


def relax_anti_affinity(cause: OwnAntiAffinity) -> Iterator[Candidate]:
    if isinstance(cause, OtherPodsAntiAffinity) and not cause.are_siblings:
        return  # Another workload's rule is not ours to change.
    key = cause.blocker.topology_key
    change = Change(
        say("make its anti-affinity a preference"),
        say("The pods may then share a {}, and fail together.", place_name(key)),
        edit=partial(_preferring, "pod_anti_affinity", key),
    )
    yield Candidate.single(FixKind.RELAX_RULE, Rank.LOOSEN, f"anti-affinity {key}", change)


def add_domain(cause: OwnAntiAffinity) -> Iterator[Advice]:
    key = cause.blocker.topology_key
    if cause.are_siblings and key != HOSTNAME and cause.group.mask == cause.pod_fit.intended:
        summary = say("Add a node with a new value of {} for each stuck replica.", name(key))
        yield advice(FixKind.ADD_NODES, summary, FixOwner.ADMIN)


def ask_other_owner(cause: OtherPodsAntiAffinity) -> Iterator[Advice]:
    if not cause.are_siblings:
        holder = pod_names(cause.others[:1], cause.pod.namespace)
        yield advice(
            FixKind.FREE_HOLDER,
            say("Ask the owner of {} to move it or loosen its rule.", holder),
            FixOwner.TEAM,
        )


def _preferring(side: str, topology_key: str, spec: PodSpec) -> PodSpec:
    rules: PodAffinity = getattr(spec.affinity, side)
    loosened = [term for term in rules.required if term.topology_key == topology_key]
    relaxed = PodAffinity(
        required=tuple(term for term in rules.required if term not in loosened),
        preferred=(*rules.preferred, *(Preference(100, term) for term in loosened)),
    )
    return replace(spec, affinity=replace(spec.affinity, **{side: relaxed}))


def _looking_in(namespace: str, own: str, spec: PodSpec) -> PodSpec:
    rules = spec.affinity.pod_affinity
    terms = tuple(
        replace(term, namespaces=(*(term.namespaces or (own,)), namespace))
        for term in rules.required
    )
    affinity = replace(spec.affinity, pod_affinity=replace(rules, required=terms))
    return replace(spec, affinity=affinity)
