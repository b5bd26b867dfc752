"""How far a NodePool's limits must rise for the pods that wait on it."""

from collections.abc import Mapping
from itertools import chain, count
from typing import NamedTuple

from bot.diagnosis.autoscaling.demand import nodes_needed, room_on_new, waiting_specs
from bot.diagnosis.autoscaling.node_pools import PoolFit, nodes_of, size_of, type_sizes
from bot.diagnosis.pod_fit import is_device
from bot.model import Snapshot
from bot.model.memo import memoized
from bot.model.node_pools import NodePool
from bot.model.podspec import PodSpec, requests_of
from bot.model.quantities import GI, UNIT, Resources, is_bytes, largest

_KEPT_BACK = 0.9  # the share of an unknown machine that is taken to be allocatable
_OUTSIZE = 8  # times the pool's largest node; such a request is more often a slip than a need


class Growth(NamedTuple):
    nodes: int
    limits: dict[str, int]  # those that must rise, with what they must rise to
    is_shared: bool  # it counts every pod that waits on the pool


def growth_for(fit: PoolFit, replicas: int) -> Growth:
    snapshot, pool = fit.snapshot, fit.pool
    is_counted = fit.suits and _is_within(fit.spec, _largest_counted(snapshot, pool.name))
    if is_counted and (shared := _shared_growth(snapshot, pool.name)):
        return shared
    return _growth(snapshot, pool, {fit.spec: max(1, replicas)}, is_shared=False)


@memoized
def _shared_growth(snapshot: Snapshot, pool_name: str) -> Growth | None:
    pool = snapshot.get(NodePool, pool_name)
    assert pool
    most = _largest_counted(snapshot, pool_name)
    waiting = {
        spec: count
        for spec, count in waiting_specs(snapshot).items()
        if _is_within(spec, most) and PoolFit(snapshot, pool, spec).suits
    }
    return _growth(snapshot, pool, waiting, is_shared=True) if waiting else None


@memoized
def _largest_counted(snapshot: Snapshot, pool_name: str) -> Mapping[str, int]:
    """A pod larger than the whole pool, or far larger than its nodes, sets no number for others."""
    pool = snapshot.get(NodePool, pool_name)
    assert pool
    most, own = dict(pool.spec.limits), nodes_of(snapshot, pool)
    for key in ("cpu", "memory") if own else ():
        outsize = _OUTSIZE * size_of(snapshot.nodes.largest(own, key), key)
        most[key] = min(outsize, most.get(key, outsize))
    return most


def _is_within(spec: PodSpec, most: Mapping[str, int]) -> bool:
    return all(asked <= most.get(key, asked) for key, asked in requests_of(spec).items())


def _growth(
    snapshot: Snapshot, pool: NodePool, pods: Mapping[PodSpec, int], is_shared: bool
) -> Growth:
    size, room = _node_for(snapshot, pool, largest(map(requests_of, pods)))
    nodes, used = nodes_needed(pods, room), pool.status.resources
    needed = {
        key: _rounded_up(key, used.get(key, 0) + nodes * size.get(key, 0))
        for key in pool.spec.limits
    }
    limits = {key: amount for key, amount in needed.items() if amount > pool.spec.limits[key]}
    return Growth(nodes, limits, is_shared)


def _node_for(
    snapshot: Snapshot, pool: NodePool, asked: Resources
) -> tuple[Mapping[str, int], Mapping[str, int]]:
    """The size and room of the smallest node that holds a pod: one of the pool's, or a guess."""
    models = {host.allocatable: host for host in snapshot.nodes.members(nodes_of(snapshot, pool))}
    for host in sorted(
        models.values(), key=lambda host: (size_of(host, "cpu"), size_of(host, "memory"))
    ):
        room = room_on_new(snapshot, host)
        if all(room.get(key, 0) >= amount for key, amount in asked.items()):
            return {key: size_of(host, key) for key in pool.spec.limits}, room
    size = {
        key: _machine_with(snapshot, pool, key, asked.get(key, 0))
        for key in {"cpu", "memory", *asked}
    }
    # General-purpose machines have 4Gi for each core, and those for memory 8Gi.
    for_memory = _machine_with(snapshot, pool, "cpu", size["memory"] * UNIT // (8 * GI) - 1)
    size["memory"] = max(size["memory"], size["cpu"] // UNIT * 4 * GI)
    size["cpu"] = max(size["cpu"], for_memory)
    room = Resources(
        {
            key: amount if is_device(key) else int(amount * _KEPT_BACK)
            for key, amount in size.items()
        }
    )
    return size | {"nodes": UNIT}, largest([room, asked, {"pods": 110 * UNIT}])


def _machine_with(snapshot: Snapshot, pool: NodePool, key: str, asked: int) -> int:
    """The least that a machine has of a resource, if it is to hold this much."""
    least = asked if is_device(key) else asked + 1
    unit = GI if is_bytes(key) else UNIT
    doubling = (unit * 2**power for power in count(0 if is_device(key) else 1))
    known = sorted(type_sizes(snapshot, pool, key))
    return int(next(size for size in chain(known, doubling) if size >= least))


def _rounded_up(key: str, amount: int) -> int:
    step = GI if is_bytes(key) else UNIT
    return -(-amount // step) * step
