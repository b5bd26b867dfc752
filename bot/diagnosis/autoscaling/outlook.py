"""Whether an autoscaler may make a node for a pod that fits on none."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

from bot.diagnosis.autoscaling.node_groups import ScalingGroup, is_named_for, scaling_groups
from bot.diagnosis.autoscaling.node_pools import pool_fits
from bot.diagnosis.autoscaling.pool_purpose import names_accelerator, wants_accelerator
from bot.diagnosis.conventions import is_temporary_taint
from bot.diagnosis.owners import is_node_bound
from bot.diagnosis.pod_fit import PodFit
from bot.fit.dynamic_resources import DeviceClaimUnusable, DevicesElsewhere
from bot.fit.inter_pod_affinity import PodAffinityUnmet
from bot.fit.node_affinity import alternatives
from bot.fit.pod_topology_spread import MaxSkewExceeded
from bot.fit.taint_toleration import Tainted
from bot.fit.volume_binding import ClaimUnusable, VolumeBindConflict
from bot.fit.volume_restrictions import ClaimInUse
from bot.model.node_masks import Mask, union
from bot.model.node_pools import NODE_POOL
from bot.model.nodes import HOSTNAME
from bot.model.selectors import Requirement

_POOL_LABEL = re.compile("(pool|group)(-name)?$", re.IGNORECASE)


def growing_pools(pod_fit: PodFit) -> Iterator[str]:
    """The NodePools and node groups that no known rule keeps from making that node."""
    if is_node_bound(pod_fit.pod) or not can_use_new_node(pod_fit):
        return iter(())
    fits = [] if pod_fit.pod.spec.resource_claims else pool_fits(pod_fit)  # Karpenter skips those.
    pools = (fit.pool.name for fit in fits if fit.may_grow)
    groups = scaling_groups(pod_fit.context.snapshot)
    suitable = (
        group.name for group in groups if group.may_grow and group.nodes & models_for(pod_fit)
    )
    empty = (group.name for group in groups if group.may_grow and not group.status.size)
    return chain(pools, suitable, empty)


def is_unknown_group(pod_fit: PodFit, pool: str) -> bool:
    """Whether it is a group at zero, whose nodes nothing describes, that the pod does not name."""
    groups = scaling_groups(pod_fit.context.snapshot)
    is_empty = any(group.name == pool and not group.status.size for group in groups)
    return is_empty and all(group.name != pool for group in selected_groups(pod_fit))


def selected_groups(pod_fit: PodFit) -> list[ScalingGroup]:
    """The groups that the pod names by a pool label, in any of its alternatives."""
    values = [value for rules in alternatives(pod_fit.pod.spec) for value in _pool_names(rules)]
    groups = scaling_groups(pod_fit.context.snapshot)
    return [group for group in groups if any(is_named_for(group.name, one) for one in values)]


def possible_groups(pod_fit: PodFit) -> list[ScalingGroup]:
    """The groups that the pod names, or else all but those for GPUs that it has no use for."""
    spec, groups = pod_fit.pod.spec, scaling_groups(pod_fit.context.snapshot)
    if all(map(_pool_names, alternatives(spec))) and (selected := selected_groups(pod_fit)):
        return selected
    return [
        group
        for group in groups
        if not names_accelerator(group.name)
        or wants_accelerator(spec)
        or is_hinted_at(pod_fit, group.name)
    ]


def is_hinted_at(pod_fit: PodFit, group_name: str) -> bool:
    """Whether the group is named for a GPU that the pod asks for, or a label that no node has."""
    spec = pod_fit.pod.spec
    rules = chain(*alternatives(spec), pod_fit.volume_rules)
    asked = (rule for rule in rules if rule.operator == "In" and not pod_fit.nodes.meeting(rule))
    return (wants_accelerator(spec) and names_accelerator(group_name)) or any(
        is_named_for(group_name, value) for rule in asked for value in rule.values
    )


def _pool_names(rules: Iterable[Requirement]) -> list[str]:
    return [
        value
        for rule in rules
        if rule.operator == "In" and rule.key != NODE_POOL and _POOL_LABEL.search(rule.key)
        for value in rule.values
    ]


def can_use_new_node(pod_fit: PodFit) -> bool:
    """Whether some node could help, as none can with a missing claim or an absent companion."""
    return not any(
        isinstance(blocker, ClaimUnusable | ClaimInUse | DeviceClaimUnusable | DevicesElsewhere)
        or (
            isinstance(blocker, PodAffinityUnmet)
            and (not blocker.companions or blocker.term.topology_key == HOSTNAME)
        )
        or (isinstance(blocker, VolumeBindConflict) and not blocker.storage_class.provisions)
        for blocker in pod_fit.fit.blockers
    )


def models_for(pod_fit: PodFit) -> Mask:
    """The intended nodes of which a new, empty and healthy copy would take the pod."""
    nodes = pod_fit.nodes
    lasting = (
        blocker.nodes
        for blocker in pod_fit.fit.blockers
        if (type(blocker) is Tainted and not is_temporary_taint(blocker.taint.key))
        or (isinstance(blocker, MaxSkewExceeded) and blocker.constraint.topology_key != HOSTNAME)
    )
    small = (nodes.by_size(key).below(asked) for key, asked in pod_fit.pod.requests.items())
    return pod_fit.intended & ~union([*lasting, *small])
