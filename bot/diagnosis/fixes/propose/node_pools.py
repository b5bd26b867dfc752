"""Fixes for Karpenter's pools. None is provable, since the cloud may not deliver."""

import re
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from bot.diagnosis.advice import COST_OF_NODES, Advice, advice
from bot.diagnosis.autoscaling.cloud_errors import is_out_of_stock, is_over_quota
from bot.diagnosis.autoscaling.node_groups import CLOUD_GROUP_LABELS
from bot.diagnosis.autoscaling.node_pools import (
    CAPACITY_TYPE,
    PoolFit,
    is_cpu_label,
    nodes_of,
    normalised,
    rules_of,
)
from bot.diagnosis.autoscaling.pool_limits import growth_for
from bot.diagnosis.autoscaling.pool_purpose import has_accelerators, names_accelerator
from bot.diagnosis.causes.autoscalers.karpenter import (
    KarpenterSaid,
    PoolRefusal,
    UnknownLabel,
    UnsupportedClaims,
    lacks_labels,
    lacks_offering,
)
from bot.diagnosis.causes.autoscalers.node_claims import FailedLaunch, read_karpenter_log
from bot.diagnosis.context import WorkloadContext
from bot.diagnosis.conventions import is_start_up_taint, is_system_taint, is_temporary_taint
from bot.diagnosis.fixes.candidate import Candidate, Rank
from bot.diagnosis.fixes.propose.node_groups import after_unit
from bot.diagnosis.fixes.propose.node_selectors import corrected_selector
from bot.diagnosis.fixes.propose.taints import admins_advice, tolerating
from bot.diagnosis.issue import FixKind, FixOwner
from bot.diagnosis.phrases import requirement
from bot.diagnosis.pod_fit import PLATFORM_LABELS, is_device
from bot.diagnosis.shell import kubectl, patch_json
from bot.diagnosis.spelling import is_respelling, near_misses
from bot.diagnosis.text import Text, counted, joined, listed, measure, name, say, taint
from bot.model import Snapshot
from bot.model.base import Condition
from bot.model.node_pools import NODE_POOL, NodePool, PoolRequirement
from bot.model.nodes import ZONE
from bot.model.podspec import requests_of
from bot.model.quantities import UNIT, exact_quantity
from bot.model.selectors import Requirement
from bot.parser import Obstacle, Refusal

_DRIFT = say("The pool's other pods may then get such nodes too.")
_DISK = "ephemeral-storage"
_OF_SIZE = re.compile("/(instance-(size|type|memory)|sku-(name|memory))$")
# Labels with a closed set of values, so that any other is a slip.
_VALUES = {
    CAPACITY_TYPE: {"on-demand", "spot", "reserved"},
    "kubernetes.io/arch": {"amd64", "arm64", "ppc64le", "s390x"},
    "kubernetes.io/os": {"linux", "windows"},
}


def unblock_pool(refusal: PoolRefusal) -> Iterator[Advice | Candidate]:
    return after_unit(refusal.slip, _unblock(refusal))


def _unblock(refusal: PoolRefusal) -> Iterator[Advice | Candidate]:
    fit = refusal.fit
    pool = name(fit.pool.name)
    if fit.pool.not_ready:
        yield _mend_node_class(fit, fit.pool.not_ready)
    if fit.is_static and fit.suits:
        wanted = (fit.pool.spec.replicas or 0) + growth_for(
            fit, len(refusal.pod_fit.context.unscheduled)
        ).nodes
        scale = kubectl(fit.snapshot, "scale", "nodepool", fit.pool.name, f"--replicas={wanted}")
        yield advice(
            FixKind.RAISE_LIMIT,
            say("Scale the pool {} to {}.", pool, counted(wanted, "node")),
            FixOwner.ADMIN,
            scale,
            risk=COST_OF_NODES,
            edits=fit.pool,
        )
    for rule in fit.conflicts[:1]:
        if meant := _meant_value(fit, rule):
            yield corrected_selector(rule, meant, provable=False)
        else:
            yield _leave_foreign_zone(fit, rule) or _allow(fit, rule)
    if fit.taints and not fit.conflicts:
        yield from _tolerate(refusal)
    if fit.too_small:
        yield _allow_bigger(fit)
    elif refusal.unseen:
        yield _follow_refusal(fit, refusal.unseen)
    if growth := refusal.growth:
        limits = {key: exact_quantity(key, needed) for key, needed in growth.limits.items()}
        amounts = listed([measure(key, needed) for key, needed in growth.limits.items()])
        yield advice(
            FixKind.RAISE_LIMIT,
            say(
                "{} the limit of the pool {} to {}, for {}.",
                "Unless it was retired on purpose, raise" if fit.is_switched_off else "Raise",
                pool,
                amounts,
                counted(growth.nodes, "more node"),
            ),
            FixOwner.ADMIN,
            _patch(fit, {"limits": limits}),
            risk=COST_OF_NODES,
            edits=fit.pool,
        )


def retry_launch(context: WorkloadContext, failed: FailedLaunch) -> Iterator[Advice]:
    if is_out_of_stock(failed.error) and not failed.was_launched:
        yield _widen(context.snapshot, failed.pool)
        return
    kind, words = (
        FixKind.INVESTIGATE,
        "Mend what the cloud names, in the account or the node class of {}.",
    )
    if failed.was_launched:
        words = "Check the role, network and start-up script in the node class of {}."
    elif is_over_quota(failed.error):
        kind, words = FixKind.RAISE_QUOTA, "Raise the cloud account's quota for the machines of {}."
    claims = kubectl(context.snapshot, "describe", "nodeclaims", "-l", f"{NODE_POOL}={failed.pool}")
    yield advice(kind, say(words, name(failed.pool)), FixOwner.ADMIN, claims)


def provide_label(unknown: UnknownLabel) -> Iterator[Advice | Candidate]:
    rule, meant, avoids_pools = unknown
    if avoids_pools:
        summary = say(
            "Bring back the nodes {}: this pod is not to run on Karpenter's.", requirement(rule)
        )
        yield advice(FixKind.REPAIR_NODE, summary, FixOwner.ADMIN)
        return
    if meant:
        yield corrected_selector(rule, meant, provable=False)
        if meant.key != rule.key or not _are_of_one_series(rule.values[0], meant.values[0]):
            return
    if rule.key in CLOUD_GROUP_LABELS:
        summary = say(
            "Select a Karpenter pool by {} in its place, or bring back the node group: "
            "{} is a group's label.",
            name(NODE_POOL),
            name(rule.key),
        )
        yield advice(FixKind.CORRECT_SPEC, summary, FixOwner.TEAM)
        return
    summary = say(
        "Have a Karpenter pool make nodes {}, by a label in its template.", requirement(rule)
    )
    risk = say("Changing a pool's template replaces all of its nodes, so a new pool is gentler.")
    yield advice(FixKind.CHANGE_POOL, summary, FixOwner.ADMIN, risk=risk)


def provide_static_pool(_: UnsupportedClaims) -> Iterator[Advice]:
    summary = say(
        "Add a node for it through a static pool (one with {}) or a node group.", name("replicas")
    )
    yield advice(FixKind.CHANGE_POOL, summary, FixOwner.ADMIN, risk=COST_OF_NODES)


def follow_events(context: WorkloadContext, said: KarpenterSaid) -> Iterator[Advice]:
    full = next((one for one in said.refusals if one.obstacle is Obstacle.POOL_LIMIT), None)
    listing = kubectl(
        context.snapshot, "describe", "nodepool", *([full.pool] if full and full.pool else [])
    )
    if full:
        pool = say("the pool {}", name(full.pool)) if full.pool else "its pool"
        yield advice(
            FixKind.RAISE_LIMIT,
            say("Raise the limit of {}.", pool),
            FixOwner.ADMIN,
            listing,
            risk=COST_OF_NODES,
        )
    else:
        summary = say(
            "See why no Karpenter pool makes a node for it, and change the pool or the pod."
        )
        yield advice(FixKind.CHANGE_POOL, summary, FixOwner.ADMIN, listing)


def _follow_refusal(fit: PoolFit, said: Refusal) -> Advice:
    if said.obstacle is Obstacle.TOPOLOGY and _needs_another_zone(fit):
        summary = say(
            "Give the node class of the pool {} a subnet in another zone, if the region has one.",
            name(fit.pool.name),
        )
        return advice(FixKind.CHANGE_POOL, summary, FixOwner.ADMIN, risk=_DRIFT)
    if said.obstacle is Obstacle.TOPOLOGY or lacks_offering(said):
        return _widen(fit.snapshot, fit.pool.name)
    if said.obstacle is Obstacle.NO_INSTANCE_TYPE and not lacks_labels(said):
        return _accelerator_pool(fit) or _bigger_disk(fit) or _allow_bigger(fit)
    words = (
        "Change the pool {} or the pod's selector, so that some type meets both."
        if lacks_labels(said)
        else "Change the pool {} or the pod, as Karpenter's message says."
    )
    look = kubectl(fit.snapshot, "describe", "nodepool", fit.pool.name)
    return advice(FixKind.CHANGE_POOL, say(words, name(fit.pool.name)), FixOwner.ADMIN, look)


def _needs_another_zone(fit: PoolFit) -> bool:
    """Whether the pod wants a zone to itself, and the pool already allows every zone."""
    terms = fit.spec.affinity.pod_anti_affinity.required
    return any(term.topology_key == ZONE for term in terms) and not rules_of(fit.pool, ZONE)


def _are_of_one_series(one: str, other: str) -> bool:
    """Whether they differ as a100 and h100 do, or team-a and team-b, which need be no slip."""
    differing = set(re.split("[._-]", one)) ^ set(re.split("[._-]", other))
    return all(len(word) == 1 or not word.isalpha() for word in differing)


def _mend_node_class(fit: PoolFit, why: Condition) -> Advice:
    reference, pool = fit.pool.spec.template.spec.node_class_ref, name(fit.pool.name)
    kind = f"{reference.kind.lower()}.{reference.group}".strip(".-")
    if why.status == "Unknown":
        summary = say("See that Karpenter runs, and knows the kind {}.", name(reference.kind))
        return read_karpenter_log(fit.snapshot, summary)
    if why.type != "NodeClassReady":
        look = kubectl(fit.snapshot, "describe", "nodepool", fit.pool.name)
        return advice(
            FixKind.CORRECT_SPEC,
            say("Correct the pool {}.", pool),
            FixOwner.ADMIN,
            look,
            edits=fit.pool,
        )
    if why.reason not in {"NodeClassNotFound", "NodeClassTerminating"}:
        look = kubectl(fit.snapshot, "describe", f"{kind}/{reference.name}")
        return advice(
            FixKind.CORRECT_SPEC,
            say("Mend the node class {}.", name(reference.name)),
            FixOwner.ADMIN,
            look,
        )
    summary = say(
        "Point {} of the pool {} at a node class that {}.",
        name("nodeClassRef"),
        pool,
        say("exists, or create {}", name(reference.name))
        if why.reason == "NodeClassNotFound"
        else "is to stay",
    )
    return advice(
        FixKind.CORRECT_SPEC,
        summary,
        FixOwner.ADMIN,
        kubectl(fit.snapshot, "get", kind),
        _edit(fit.snapshot, fit.pool.name),
        risk=say("Another node class replaces the pool's nodes, if it has any."),
        edits=fit.pool,
    )


def _tolerate(refusal: PoolRefusal) -> Iterator[Advice | Candidate]:
    fit, words = refusal.fit, refusal.pod_fit.context.policy.taint_advice
    for found in fit.taints:
        if said := words.get(found.label) or words.get(found.key):
            yield admins_advice(found, said)
            return
    if start_up := [taint(one.label) for one in fit.taints if is_start_up_taint(one.key)]:
        summary = say(
            "In the pool {}, move {} from {} to {}, which a pod need not tolerate.",
            name(fit.pool.name),
            listed(start_up),
            name("taints"),
            name("startupTaints"),
        )
        edit = _edit(fit.snapshot, fit.pool.name)
        risk = say("Changing a pool's template replaces its nodes, if it has any.")
        yield advice(FixKind.CORRECT_SPEC, summary, FixOwner.ADMIN, edit, risk=risk, edits=fit.pool)
        return
    wants_device = any(map(is_device, refusal.pod_fit.pod.requests))
    is_its_pool = not refusal.is_reserved or (wants_device and not refusal.is_second_choice)
    is_for_system = any(is_system_taint(found.key) for found in fit.taints)
    if is_for_system or not (is_its_pool or refusal.is_second_choice):
        summary = say("Create a Karpenter pool without a taint, for ordinary pods.")
        yield advice(FixKind.CHANGE_POOL, summary, FixOwner.ADMIN)
    if not (is_for_system or any(is_temporary_taint(found.key) for found in fit.taints)):
        rank = Rank.MISSING_TOLERATION if is_its_pool else Rank.OTHER_POOL
        yield tolerating(fit.taints, rank, provable=False)


def _meant_value(fit: PoolFit, rule: Requirement) -> Requirement | None:
    """The requirement with the pool's value that it misspells, such as "ondemand"."""
    if rule.operator != "In" or not rule.values:
        return None
    own = (one for one in rules_of(fit.pool, rule.key) if one.operator == "In")
    offered = [value for one in own for value in one.values]
    meant = [value for value in offered if any(is_respelling(value, one) for one in rule.values)]
    if (valid := _VALUES.get(rule.key)) and valid.isdisjoint(rule.values):
        meant += near_misses(rule.values[0], valid, 1, cutoff=0.75)
    return replace(rule, values=(meant[0],)) if meant else None


def _leave_foreign_zone(fit: PoolFit, rule: Requirement) -> Advice | None:
    """A pool makes nodes in one region, and most clouds name a zone for its region."""
    if (rule.key, rule.operator) != (ZONE, "In"):
        return None
    regions = tuple(fit.snapshot.nodes.domains("topology.kubernetes.io/region"))
    is_named_so = any(zone.startswith(regions) for zone in fit.snapshot.nodes.domains(ZONE))
    if not is_named_so or any(zone.startswith(regions) for zone in rule.values):
        return None
    summary = say(
        "Use a zone that the pool {} has: {} is not in the region of this cluster's nodes.",
        name(fit.pool.name),
        listed([*map(name, rule.values)], last="or"),
    )
    return advice(FixKind.CORRECT_SPEC, summary, FixOwner.TEAM)


def _allow(fit: PoolFit, rule: Requirement) -> Advice:
    if (rule.key, rule.operator) == (ZONE, "NotIn"):  # A spread says only where not to go.
        zones = tuple(filter(rule.accepts, sorted(fit.snapshot.nodes.domains(ZONE))))
        rule = Requirement(ZONE, "In", zones[:1]) if zones else rule
    pool, wanted = name(fit.pool.name), requirement(rule)
    own = [
        one for one in fit.pool.spec.template.spec.requirements if normalised(one).key == rule.key
    ]
    # Karpenter takes the cheapest that a pool allows, so these would move everyone's pods.
    moves_all = rule.key in PLATFORM_LABELS or (rule.key == CAPACITY_TYPE and "spot" in rule.values)
    if moves_all:
        summary = say(
            "Create a pool like {} whose nodes are {}, with a taint that this pod tolerates.",
            pool,
            wanted,
        )
        return advice(FixKind.CHANGE_POOL, summary, FixOwner.ADMIN)
    summary = say("Let the pool {} also make nodes {}.", pool, wanted)
    if len(own) == 1 and own[0].operator == rule.operator == "In":
        command = _with_requirement(
            fit, own[0], replace(own[0], values=(*own[0].values, rule.values[0]))
        )
    else:
        command = _edit(fit.snapshot, fit.pool.name)
    subnet = say("Its node class needs a subnet there.") if rule.key == ZONE else ()
    return advice(
        FixKind.CHANGE_POOL,
        summary,
        FixOwner.ADMIN,
        command,
        risk=joined([_DRIFT, subnet]),
        edits=fit.pool,
    )


def _accelerator_pool(fit: PoolFit) -> Advice | None:
    """In a shared pool, ordinary pods would keep such costly nodes running."""
    asked = requests_of(fit.spec)
    devices = [measure(key, asked[key]) for key in filter(names_accelerator, asked)]
    if not devices or has_accelerators(fit):
        return None
    summary = say(
        "Create a pool whose types have {}, with a taint that this pod tolerates.", listed(devices)
    )
    return advice(FixKind.CHANGE_POOL, summary, FixOwner.ADMIN, risk=COST_OF_NODES)


def _bigger_disk(fit: PoolFit) -> Advice | None:
    """A node's disk comes from its node class, whatever its type."""
    own, disk = nodes_of(fit.snapshot, fit.pool), requests_of(fit.spec).get(_DISK, 0)
    if not own or fit.snapshot.nodes.largest(own, _DISK).allocatable.get(_DISK, 0) >= disk:
        return None
    summary = say(
        "Give the node class of the pool {} a disk with room for {}.",
        name(fit.pool.name),
        measure(_DISK, disk),
    )
    risk = say("Changing a node class replaces its pools' nodes, so a new pool is gentler.")
    return advice(FixKind.CHANGE_POOL, summary, FixOwner.ADMIN, risk=risk)


def _allow_bigger(fit: PoolFit) -> Advice:
    asked = requests_of(fit.spec)
    keys = [fit.too_small[0]] if fit.too_small else [key for key in asked if key != "pods"]
    command = _edit(fit.snapshot, fit.pool.name)
    own = [rule for rule in fit.pool.spec.template.spec.requirements if is_cpu_label(rule.key)]
    if keys == ["cpu"] and len(own) == 1 and own[0].operator in {"In", "Lt"}:
        cores = 2 ** (asked["cpu"] // UNIT).bit_length()
        values = (*own[0].values, str(cores)) if own[0].operator == "In" else (str(cores + 1),)
        command = _with_requirement(fit, own[0], replace(own[0], values=values))
    rules = fit.pool.spec.template.spec.requirements
    narrowing = [name(rule.key) for rule in rules if _OF_SIZE.search(rule.key)]
    summary = say(
        "Let the pool {} use a type with room for {}{}.",
        name(fit.pool.name),
        listed([measure(key, asked[key]) for key in keys]) or "the pod",
        say(", by widening {}", listed(narrowing, last="or")) if narrowing else (),
    )
    return advice(
        FixKind.CHANGE_POOL, summary, FixOwner.ADMIN, command, risk=_DRIFT, edits=fit.pool
    )


def _widen(snapshot: Snapshot, pool_name: str) -> Advice:
    summary = say(
        "Let the pool {} choose among more instance types, zones or capacity types.",
        name(pool_name),
    )
    return advice(
        FixKind.CHANGE_POOL,
        summary,
        FixOwner.ADMIN,
        _edit(snapshot, pool_name),
        risk=_DRIFT,
        edits=snapshot.get(NodePool, pool_name),
    )


def _with_requirement(fit: PoolFit, old: PoolRequirement, new: PoolRequirement) -> Text:
    """A merge patch replaces a whole list, so it carries the other requirements too."""
    rules = [new if rule is old else rule for rule in fit.pool.spec.template.spec.requirements]
    return _patch(fit, {"template": {"spec": {"requirements": msgspec.to_builtins(rules)}}})


def _patch(fit: PoolFit, spec: object) -> Text:
    patch = patch_json({"spec": spec})
    return kubectl(fit.snapshot, "patch", "nodepool", fit.pool.name, "--type", "merge", "-p", patch)


def _edit(snapshot: Snapshot, pool_name: str) -> Text:
    return kubectl(snapshot, "edit", "nodepool", pool_name)
