"""Mirrors plugins/dynamicresources, 1.34, without taints, partitions and shared capacity."""

from collections.abc import Iterator
from dataclasses import dataclass

from bot.fit.blocker import Blocker, Evidence, Findings, Unchecked
from bot.fit.devices import claims
from bot.fit.devices.allocator import (
    MOST_DEVICES,
    Need,
    TooManyCombinationsError,
    allocate,
    can_allocate,
    needs_of,
    wants_all,
)
from bot.fit.devices.claims import DeviceProblem, PodClaim
from bot.fit.devices.inventory import Devices, inventory_of
from bot.fit.overlay import Allocation, SnapshotOverlay
from bot.model import Snapshot
from bot.model.devices import DeviceClaim, DeviceClass, DeviceTaintRule, ResourceSlice
from bot.model.memo import memoized
from bot.model.node_masks import Mask, union
from bot.model.nodes import Node
from bot.model.nodetable import NodeTable
from bot.model.pods import Pod
from bot.parser import ReasonClass


@dataclass(frozen=True, eq=False)
class DeviceClaimUnusable(Blocker):
    """A claim that blocks the pod on every node."""

    claim: PodClaim
    problem: DeviceProblem
    class_name: str = ""

    kind = ReasonClass.DEVICE_CLAIM
    aims = True

    def evidence(self, node: Node) -> Iterator[Evidence]:
        yield {"claim": self.claim.name, "problem": self.problem}


@dataclass(frozen=True, eq=False)
class DevicesElsewhere(Blocker):
    """The claim has its devices already, and these nodes do not reach them."""

    claim: PodClaim

    kind = ReasonClass.DEVICE_CLAIM
    aims = True

    def evidence(self, node: Node) -> Iterator[Evidence]:
        yield {"claim": self.claim.name, "allocated": True}


@dataclass(frozen=True, eq=False)
class _Unallocatable(Blocker):
    claims: tuple[PodClaim, ...]
    needs: tuple[Need, ...]

    kind = ReasonClass.DEVICE_CLAIM

    @property
    def class_names(self) -> list[str]:
        options = (option for need in self.needs for option in need.options)
        return list(dict.fromkeys(option.request.device_class_name for option in options))


@dataclass(frozen=True, eq=False)
class NoSuchDevices(_Unallocatable):
    """These nodes would not do even if all their devices were free."""

    aims = True

    def evidence(self, node: Node) -> Iterator[Evidence]:
        yield {"device_classes": self.class_names, "in_use": False}


@dataclass(frozen=True, eq=False)
class DevicesInUse(_Unallocatable):
    def evidence(self, node: Node) -> Iterator[Evidence]:
        yield {"device_classes": self.class_names, "in_use": True}


def uses_devices(pod: Pod, snapshot: Snapshot) -> bool:
    return bool(pod.spec.resource_claims or any(claims.extended_claims(pod, snapshot)))


def check(pod: Pod, overlay: SnapshotOverlay) -> Findings:
    snapshot, nodes = overlay.snapshot, overlay.nodes
    if not uses_devices(pod, snapshot):
        return
    if not claims.are_read(snapshot):
        yield Unchecked("its device claims")
        return
    if snapshot.all(DeviceTaintRule):
        yield Unchecked("its devices, which a DeviceTaintRule may taint")
    own = list(claims.claims_of(pod, snapshot))
    if unusable := [found for claim in own for found in _unusable(claim, overlay)]:
        yield from unusable
        return
    waiting = []
    for claim in own:
        if given := claims.allocation_of(claim, overlay):
            yield DevicesElsewhere(nodes.all & ~given.nodes, claim)
        else:
            waiting.append(claim)
    # An extended resource comes from a node's device plugin where there is one.
    parts = [(nodes.all, tuple(waiting))]
    for claim in claims.extended_claims(pod, snapshot):
        plugin = nodes.offering(claim.name)
        halves = ([(on & plugin, made), (on & ~plugin, (*made, claim))] for on, made in parts)
        parts = [part for half in halves for part in half if part[0]]
    for among, wanted in parts:
        try:
            yield from _unallocatable(wanted, among, overlay) if wanted else ()
        except TooManyCombinationsError:
            yield Unchecked("its device claims, which have too many combinations")


def reserve(pod: Pod, node: Node, overlay: SnapshotOverlay) -> None:
    """Allocates the pod's claims on a node where they fit, like the Reserve phase."""
    snapshot, inventory = overlay.snapshot, inventory_of(overlay.snapshot)
    extended = claims.extended_claims(pod, snapshot)
    own = [*claims.claims_of(pod, snapshot)]
    own += (claim for claim in extended if not node.allocatable.get(claim.name))
    given = [claims.allocation_of(claim, overlay) for claim in own]
    waiting = [claim for claim, found in zip(own, given, strict=True) if not found]
    needs = needs_of(snapshot, inventory, tuple(claim.spec for claim in waiting))
    free = _free_on(node.name, claims.held(overlay), overlay)
    chosen = allocate(inventory, needs, reach_of(node.name, overlay), free) or []
    for position, claim in enumerate(waiting):
        devices = union(got for n, got in zip(needs, chosen, strict=True) if n.claim == position)
        reaching = overlay.nodes.bit(node.name) if devices & inventory.local else overlay.nodes.all
        for selector, attached in inventory.attached.items():
            reaching &= overlay.nodes.matching(selector) if devices & attached else reaching
        copied = devices & inventory.local if node.name in overlay.modelled_on else 0
        key = claim.shared.key if claim.shared else None
        given.append(Allocation(key, reaching, devices & ~copied, copied))
    overlay.allocations[pod.key] = tuple(filter(None, given))


def reach_of(node_name: str, overlay: SnapshotOverlay) -> Devices:
    """The devices that a node can use. A new node has the like of its model's."""
    inventory, nodes = inventory_of(overlay.snapshot), overlay.nodes
    own = inventory.on_node.get(overlay.modelled_on.get(node_name, node_name), 0)
    for selector, attached in inventory.attached.items():
        own |= attached if _matching(nodes, selector) & nodes.bit(node_name) else 0
    return own


_matching = memoized(NodeTable.matching)


def _unusable(claim: PodClaim, overlay: SnapshotOverlay) -> Iterator[DeviceClaimUnusable]:
    if claim.problem:
        yield DeviceClaimUnusable(overlay.nodes.all, claim, claim.problem)
    elif not (claim.shared and claim.shared.status.allocation):
        names = (way.device_class_name for r in claim.spec.requests for way in r.alternatives)
        for name in dict.fromkeys(names):
            if not overlay.snapshot.get(DeviceClass, name):
                problem = DeviceProblem.CLASS_MISSING
                yield DeviceClaimUnusable(overlay.nodes.all, claim, problem, name)


def _unallocatable(wanted: tuple[PodClaim, ...], among: Mask, overlay: SnapshotOverlay) -> Findings:
    snapshot, nodes, inventory = overlay.snapshot, overlay.nodes, inventory_of(overlay.snapshot)
    specs = tuple(claim.spec for claim in wanted)
    if not all(map(_is_modelled, specs)) or any(
        not snapshot.get(DeviceClass, way.device_class_name)
        for spec in specs
        for request in spec.requests
        for way in request.alternatives
    ):
        yield Unchecked("what its device claims ask for")
        return
    needs = needs_of(snapshot, inventory, specs)
    options = [option for need in needs for option in need.options]
    if any(option.unknown for option in options):
        yield Unchecked("its devices, whose selectors, taints or sharing I do not model")
        return
    for need in needs:
        if (first := need.options[0]).failing and not first.matching:
            problem, name = DeviceProblem.SELECTOR_FAILS, first.request.device_class_name
            yield DeviceClaimUnusable(among, wanted[need.claim], problem, name)
            return
    # Either error, on any one node, aborts the scheduler's attempt on all.
    if any(option.failing for option in options):
        yield Unchecked("its device selector, which fails on some devices")
    if inventory.incomplete and any(map(wants_all, needs)):
        yield Unchecked("its claim on all devices")

    suitable, open_ = _suitable(_hardware(snapshot), specs)[1], _open_nodes(snapshot, specs)
    held = claims.held(overlay)
    for node in _changed_nodes(held, overlay):
        reach, bit = reach_of(node.name, overlay), nodes.bit(node.name)
        suitable, open_ = suitable & ~bit, open_ & ~bit
        suitable |= bit * can_allocate(inventory, needs, reach, reach)
        open_ |= bit * can_allocate(inventory, needs, reach, _free_on(node.name, held, overlay))
    yield NoSuchDevices(among & ~suitable, wanted, needs)
    yield DevicesInUse(among & suitable & ~open_, wanted, needs)


def _is_modelled(claim: DeviceClaim) -> bool:
    ways = [way for request in claim.requests for way in request.alternatives]
    return (
        all(request.alternatives for request in claim.requests)
        # The 1.34 scheduler loses its place in a later subrequest that is for all devices.
        and not any(way.wants_all for r in claim.requests for way in r.first_available[1:])
        and all(rule.match_attribute for rule in claim.constraints)
        and not any(way.admin_access or way.capacity is not None for way in ways)
        and sum(max(way.count for way in r.alternatives) for r in claim.requests) <= MOST_DEVICES
    )


@memoized
def _open_nodes(snapshot: Snapshot, specs: tuple[DeviceClaim, ...]) -> Mask:
    """The nodes on which the claims can be allocated now."""
    inventory = inventory_of(snapshot)
    needs, suitable = _suitable(_hardware(snapshot), specs)
    free = inventory.all & ~claims.held_in(snapshot)
    least = sum(
        min(1 if way.request.wants_all else way.request.count for way in need.options)
        for need in needs
    )
    return union(
        nodes
        for reach, nodes, count in _free_counts(snapshot)
        if count >= least and nodes & suitable and can_allocate(inventory, needs, reach, free)
    )


@memoized
def _free_counts(snapshot: Snapshot) -> list[tuple[Devices, Mask, int]]:
    free = inventory_of(snapshot).all & ~claims.held_in(snapshot)
    return [(reach, on, (reach & free).bit_count()) for reach, on in nodes_by_reach(snapshot)]


def _hardware(snapshot: Snapshot) -> Snapshot:
    return snapshot.only(Node, DeviceClass, ResourceSlice)


@memoized
def _suitable(hardware: Snapshot, specs: tuple[DeviceClaim, ...]) -> tuple[tuple[Need, ...], Mask]:
    """What the claims need, and the nodes that have such devices, free or not."""
    inventory = inventory_of(hardware)
    needs = needs_of(hardware, inventory, specs)
    if not all(any(option.matching for option in need.options) for need in needs):
        return needs, 0
    reaches = _nodes_by_reach(hardware)
    return needs, union(on for reach, on in reaches if can_allocate(inventory, needs, reach, reach))


def nodes_by_reach(snapshot: Snapshot) -> list[tuple[Devices, Mask]]:
    return _nodes_by_reach(_hardware(snapshot))


@memoized
def _nodes_by_reach(hardware: Snapshot) -> list[tuple[Devices, Mask]]:
    overlay, nodes, inventory = SnapshotOverlay(hardware), hardware.nodes, inventory_of(hardware)
    own = nodes.all if inventory.attached else nodes.named(inventory.on_node)
    found = [(reach_of(node.name, overlay), nodes.bit(node.name)) for node in nodes.members(own)]
    return [*found, (0, nodes.all & ~own)]


def _changed_nodes(held: Devices, overlay: SnapshotOverlay) -> Iterator[Node]:
    """The nodes for which the simulation may have changed the answer."""
    snapshot, nodes = overlay.snapshot, overlay.nodes
    if nodes is not snapshot.nodes and any(inventory_of(snapshot).attached):
        return iter(nodes.nodes)  # Their labels may differ.
    changed = held ^ claims.held_in(snapshot)
    touched = (on for reach, on in nodes_by_reach(snapshot) if reach & changed) if changed else ()
    return nodes.members(union(touched) | nodes.all & ~snapshot.nodes.all)


def _free_on(node_name: str, held: Devices, overlay: SnapshotOverlay) -> Devices:
    inventory = inventory_of(overlay.snapshot)
    if node_name in overlay.modelled_on:
        bit = overlay.nodes.bit(node_name)
        copied = union(given.copied for given in claims.simulated(overlay) if given.nodes & bit)
        held = held & ~inventory.local | copied
    return inventory.all & ~held
