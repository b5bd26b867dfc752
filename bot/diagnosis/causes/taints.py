"""Taints that someone put on a node to reserve it."""

import re
from collections.abc import Iterator
from datetime import datetime
from functools import cached_property
from itertools import chain

from msgspec.structs import replace

from bot.conventions import (
    CONTROL_PLANE_TAINTS,
    is_control_plane,
    is_reclaim_taint,
    is_start_up_taint,
    is_system_taint,
    is_temporary_taint,
    is_unfit_taint,
)
from bot.diagnosis.causes.blocker_explainer import BlockerExplainer
from bot.diagnosis.issue import Cause, SharedCause
from bot.diagnosis.references import meant_taints
from bot.diagnosis.text import Text, say, taint
from bot.fit.node_affinity import selected
from bot.fit.taint_toleration import Tainted
from bot.model.node_pools import NODE_POOL, NodePool
from bot.model.pods import Pod
from bot.model.podspec import Toleration
from bot.model.quantities import is_device

_COMMON_WORDS = {"node", "agent", "not", "ready", "io", "com", "k8s", "kubernetes", "aws", "csi"}


class UntoleratedTaint(BlockerExplainer[Tainted]):
    cause = Cause.TAINT

    @cached_property
    def is_start_up(self) -> bool:
        key, pool = self.blocker.taint.key, self.group.first.labels.get(NODE_POOL, "")
        node_pool = self.snapshot.get(NodePool, pool)
        declared = node_pool.spec.template.spec.startup_taints if node_pool else ()
        return is_start_up_taint(key) or any(found.key == key for found in declared)

    @property
    def is_temporary(self) -> bool:
        return self.is_start_up or is_temporary_taint(self.blocker.taint.key)

    @property
    def is_removal(self) -> bool:
        return self.is_temporary and not (
            self.is_start_up or is_unfit_taint(self.blocker.taint.key)
        )

    @cached_property
    def since(self) -> datetime | None:
        """When the last of the nodes got the taint. A start-up taint comes with its node."""
        key = self.blocker.taint.key
        times = (
            found.time_added or (host.metadata.creation_timestamp if self.is_start_up else None)
            for host in self.group.members
            for found in host.spec.taints
            if found.key == key
        )
        return max(filter(None, times), default=None)

    @property
    def is_overdue(self) -> bool:
        return self.is_temporary and self.context.is_overdue(self.since)

    @cached_property
    def agent(self) -> Pod | None:
        """The daemon on the first node that is named like the taint, and so should remove it."""
        words = set(re.split(r"\W", self.blocker.taint.key.lower())) - _COMMON_WORDS
        daemons = [
            pod
            for pod in chain(
                self.snapshot.pods_on(self.group.first.name), self.snapshot.unscheduled_pods()
            )
            if pod.owner and pod.owner.kind == "DaemonSet"
            if not words.isdisjoint(pod.owner.name.split("-"))
            if pod.node_name or selected(pod.spec, self.pod_fit.nodes) & self.group.mask
        ]
        return min(daemons, key=lambda pod: (pod.ready, len(pod.name)), default=None)

    @property
    def is_for_system(self) -> bool:
        key, nodes = self.blocker.taint.key, self.pod_fit.nodes
        # A toleration opens every node that has the taint.
        selected = self.blocker.nodes & (self.pod_fit.selected_nodes or nodes.all)
        return is_system_taint(key) or is_control_plane(nodes, selected)

    @property
    def is_for_windows(self) -> bool:
        """Whether these are Windows nodes, and the pod does not ask for Windows."""
        nodes = self.pod_fit.nodes
        windows = nodes.domains("kubernetes.io/os").get("windows", 0)
        return bool(self.group.mask & windows and self.pod_fit.selected_nodes & ~windows)

    @property
    def reserves_devices(self) -> bool:
        """Whether the nodes are kept for a device that the pod has no use for."""
        pod_fit, host = self.pod_fit, self.group.first
        is_unselected = pod_fit.selected_nodes == pod_fit.nodes.all
        kept_for = [
            device
            for device in filter(is_device, host.allocatable)
            if host.allocatable[device]
            if pod_fit.intended & ~pod_fit.nodes.offering(device)
            or (is_unselected and device == self.blocker.taint.key)
        ]
        return bool(kept_for) and not any(map(is_device, self.pod.requests))

    @cached_property
    def taint_advice(self) -> str | None:
        node_taint, words = self.blocker.taint, self.context.policy.taint_advice
        return words.get(node_taint.label) or words.get(node_taint.key)

    @cached_property
    def near_miss(self) -> Toleration | None:
        """A toleration of the pod that was meant for this taint, or has its key and no use."""
        node_taint, present = self.blocker.taint, self.pod_fit.nodes.taints
        for toleration in self.pod.spec.tolerations:
            is_idle = toleration.key == node_taint.key and not any(
                map(toleration.tolerates, present)
            )
            if is_idle or node_taint in meant_taints(self.snapshot, toleration):
                return toleration
        return None

    @property
    def distance(self) -> float:
        if self.is_for_system or self.is_temporary or self.is_for_windows:
            return 5
        return 0.5 if self.near_miss else 4 if self.reserves_devices else 2

    def predicate(self) -> Text:
        node_taint, are = taint(self.blocker.taint.label), self.group.agree("is", "are")
        if self.is_start_up and self.since and self.is_overdue:
            has, age = self.group.agree("has", "have"), self.context.age(self.since)
            return say("still {} the start-up taint {}, after {}", has, node_taint, age)
        if self.is_temporary:
            return say("{} {} (taint {})", are, self._state, node_taint)
        if self.is_for_system:
            return say("{} kept for the cluster's own use by the taint {}", are, node_taint)
        return say("{} reserved by the taint {}", are, node_taint)

    def headline(self) -> Text:
        if self.is_temporary or self.is_for_system:
            return super().headline()
        return say("{}, which this pod does not tolerate.", super().headline()[:-1])

    def root(self) -> SharedCause | None:
        if not (self.is_start_up and self.is_overdue):
            return None
        label = self.blocker.taint.label
        return SharedCause(
            f"start-up:{label}", say("The start-up taint {} stays on.", taint(label))
        )

    @property
    def _state(self) -> str:
        key = self.blocker.taint.key
        if self.is_start_up:
            return "starting up"
        if is_unfit_taint(key):
            return "marked as unfit for new pods"
        return "being reclaimed by the cloud" if is_reclaim_taint(key) else "being removed"

    def notes(self) -> Iterator[Text]:
        if self.is_start_up and self.is_overdue:
            yield say("It should have gone within minutes, so waiting will not help.")
        tolerated = {toleration.key for toleration in self.pod.spec.tolerations}
        if self.blocker.taint.key in CONTROL_PLANE_TAINTS and (
            older := tolerated & CONTROL_PLANE_TAINTS
        ):
            yield say("It tolerates {}, which is another name for that taint.", taint(min(older)))
        elif self.is_temporary or (held := self.near_miss) is None:
            return
        elif replace(held, effect="").tolerates(self.blocker.taint):
            wanted = self.blocker.taint.effect
            yield say(
                "Its toleration covers {}, but the taint's effect is {}.", held.effect, wanted
            )
        else:
            spelled = taint(f"{held.key}={held.value}" if held.value else held.key)
            yield say("It tolerates {}, which is not quite the same.", spelled)
