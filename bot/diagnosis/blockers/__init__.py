"""What each of the fit model's blockers means to a person, and what would remove it."""

from typing import Any

from bot.diagnosis.blockers import (
    affinity,
    node_trouble,
    ports,
    resources,
    selectors,
    spread,
    taints,
    volumes,
)
from bot.diagnosis.blockers.group import Group
from bot.diagnosis.blockers.reading import Reading
from bot.fit import (
    Blocker,
    inter_pod_affinity,
    node_affinity,
    node_label,
    node_ports,
    node_resources_fit,
    node_unschedulable,
    node_volume_limits,
    pod_topology_spread,
    taint_toleration,
    volume_binding,
    volume_restrictions,
)

READINGS: dict[type[Blocker], type[Reading[Any]]] = {
    node_unschedulable.Cordoned: node_trouble.Closed,
    taint_toleration.Unhealthy: node_trouble.Sick,
    taint_toleration.Tainted: taints.Reserved,
    node_label.BreaksLabelRule: selectors.AgainstSchedulersRule,
    node_affinity.NotSelected: selectors.Unselected,
    node_ports.PortTaken: ports.PortHeld,
    node_resources_fit.Shortage: resources.ShortOfResources,
    volume_restrictions.ClaimInUse: volumes.ClaimHeld,
    node_volume_limits.TooManyVolumes: volumes.AttachLimitReached,
    volume_binding.ClaimUnusable: volumes.UnusableClaim,
    volume_binding.VolumeElsewhere: volumes.VolumeOutOfReach,
    volume_binding.NoVolumeHere: volumes.NoVolumeToBind,
    pod_topology_spread.NoSpreadLabel: spread.LacksSpreadLabel,
    pod_topology_spread.Skewed: spread.Uneven,
    inter_pod_affinity.NoCompanion: affinity.WaitsForCompanion,
    inter_pod_affinity.KeepsAway: affinity.KeepsItsDistance,
    inter_pod_affinity.KeptAway: affinity.KeptAtADistance,
}

Readings = list[Reading[Any]]


def read(blocker: Blocker, group: Group) -> Reading[Any]:
    return READINGS[type(blocker)](blocker, group)


def readings_of(group: Group) -> Readings:
    found = [read(blocker, group) for blocker in group.blockers]
    # Replicas that shun each other are blocked by one rule from both sides.
    if any(type(each) is affinity.KeepsItsDistance for each in found):
        return [
            each
            for each in found
            if not (isinstance(each, affinity.KeptAtADistance) and each.are_siblings)
        ]
    return found


def nearest_first(groups: list[Group]) -> list[tuple[Group, Readings]]:
    with_readings = [(group, readings_of(group)) for group in groups]
    return sorted(
        with_readings, key=lambda pair: (sum(each.distance for each in pair[1]), -pair[0].size)
    )
