"""Who holds a resource on some nodes."""

from itertools import compress
from operator import itemgetter
from typing import NamedTuple

from bot.diagnosis.issue import Holder, Workload
from bot.diagnosis.owners import is_node_bound, pods_by_workload
from bot.model import Snapshot
from bot.model.base import EPOCH
from bot.model.memo import memoized
from bot.model.node_masks import Mask
from bot.model.pods import Pod
from bot.model.snapshot import memoized_by_namespace
from bot.model.usage import PodMetrics

_FEW_NODES = 100  # of which only the namespaces that run there are read


class _Requests(NamedTuple):
    """What each pod of a workload requests, and where. Columns are summed without a loop."""

    workload: Workload
    amounts: tuple[int, ...]
    node_names: tuple[str, ...]


@memoized
def amounts_held(
    snapshot: Snapshot, among: Mask, resource_name: str
) -> list[tuple[str, Workload, int]]:
    """Each holder's namespace, workload and amount there, largest first, without daemons."""
    hosts = snapshot.nodes.names(among)
    namespaces = set(snapshot.pods_by_namespace)
    if len(hosts) <= _FEW_NODES:
        namespaces &= {pod.namespace for host in hosts for pod in snapshot.pods_on(host)}
    held = [
        (namespace, workload, amount)
        for namespace in sorted(namespaces)
        for workload, amounts, node_names in _requests(snapshot, namespace, resource_name)
        if (amount := sum(compress(amounts, map(hosts.__contains__, node_names))))
    ]
    return sorted(held, key=itemgetter(2), reverse=True)


@memoized
def holder_of(
    snapshot: Snapshot, namespace: str, workload: Workload, among: Mask, resource_name: str
) -> Holder:
    there = _pods_of(snapshot, namespace, workload, among)
    pods = [pod for pod in there if resource_name in pod.requests and not is_node_bound(pod)]
    amount = sum(pod.requests[resource_name] for pod in pods)
    since = min(pod.created for pod in pods)
    return Holder(
        namespace, workload, resource_name, amount, len(pods), None if since == EPOCH else since
    )


def pods_of(snapshot: Snapshot, holder: Holder, among: Mask) -> list[Pod]:
    return _pods_of(snapshot, holder.namespace, holder.workload, among)


def with_usage(snapshot: Snapshot, holder: Holder, among: Mask) -> Holder:
    """The holder with what it uses, if that is measured for every one of its pods."""
    if not snapshot.all(PodMetrics, holder.namespace):
        return holder
    samples = (
        snapshot.get(PodMetrics, pod.name, pod.namespace)
        for pod in pods_of(snapshot, holder, among)
    )
    used = [sample.of(holder.resource) if sample else None for sample in samples]
    return holder if None in used else holder._replace(used=sum(filter(None, used)))


def is_idle(holder: Holder) -> bool:
    return holder.used is not None and holder.used * 2 < holder.amount


@memoized_by_namespace
def _requests(snapshot: Snapshot, namespace: str, resource_name: str) -> list[_Requests]:
    return [
        _Requests(
            workload,
            tuple([pod.requests.get(resource_name, 0) for pod in pods]),
            tuple([pod.node_name for pod in pods]),
        )
        for workload, own in sorted(pods_by_workload(snapshot, namespace).items())
        if workload.kind != "DaemonSet"  # An operator's workload can have daemons too.
        if (pods := [pod for pod in own if not is_node_bound(pod)])
    ]


@memoized
def _pods_of(snapshot: Snapshot, namespace: str, workload: Workload, among: Mask) -> list[Pod]:
    pods = pods_by_workload(snapshot, namespace)[workload]
    return [pod for pod in pods if snapshot.nodes.bit(pod.node_name) & among]
