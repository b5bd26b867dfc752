"""The bars and sentences of the capacity view."""

from collections.abc import Iterator, Mapping, Sequence

from bot.capacity.pools import Pool
from bot.diagnosis.panels import Bar, Panel
from bot.diagnosis.text import (
    Text,
    amount,
    counted,
    joined,
    listed,
    measure,
    name,
    node,
    resource,
    say,
    taint,
)
from bot.model.quantities import rounded_quantity

_MOST_NAMED = 3


def summary(pools: Sequence[Pool]) -> Panel:
    nodes = counted(sum(pool.mask.bit_count() for pool in pools), "node")
    lines = [say("Bars show what pods request, not what they use. A pod has to fit on one node.")]
    if any(pool.hidden for pool in pools):
        lines.append(
            say("They count only the namespaces that may be seen here, so a pool may be fuller.")
        )
    return Panel(say("Capacity of {} with {}", counted(len(pools), "pool"), nodes), (), lines)


def panel(pool: Pool, cluster_name: str = "") -> Panel:
    closed = f"{pool.closed.bit_count():,} closed to new pods" if pool.closed else ""
    title = joined([pool.name, cluster_name, counted(pool.mask.bit_count(), "node"), closed], " · ")
    bars = []
    for key, used, size in pool.usage:
        amounts = f"{rounded_quantity(key, used)} of {rounded_quantity(key, size)}"
        bars.append(Bar(key, used / size, f"{100 * used // size:>3}%  {amounts}"))
    return Panel(title, bars, [*map(pool.audience.text, _lines(pool))])


def _lines(pool: Pool) -> Iterator[Text]:
    gaps = [say("{} on {}", _size(gap.free), node(gap.node)) for gap in pool.largest_gaps]
    if pool.mask & ~pool.closed and not pool.open:
        yield say("No pod fits: every open node runs as many {} as it may.", resource("pods"))
    elif pool.mask:
        yield say("Largest pod that fits: {}.", joined(gaps, "; or ") or "none")
    if pool.hidden and pool.largest_gaps:  # The bars leave out who has taken it.
        for key, _, _ in pool.usage:
            if not any(gap.free[key] for gap in pool.largest_gaps):
                yield say("No {} is free.", resource(key))
    if growth := _growth(pool):
        yield growth
    if pool.taints:
        yield say("Taints to tolerate: {}.", listed([taint(one.label) for one in pool.taints]))
    if holders := pool.holders(_MOST_NAMED):
        shares = [
            say(
                "{} {}",
                name(f"{one.namespace}/{one.workload.name}"),
                amount(one.resource, one.amount),
            )
            for one in holders
        ]
        yield say("Holding most {}: {}.", holders[0].resource, joined(shares, ", "))
    for one in pool.waiting[:_MOST_NAMED]:
        requests = {"cpu": 0, "memory": 0, **one.example.requests}  # in the bars' order
        asked = {key: value for key, value in requests.items() if value and key != "pods"}
        if pool.has_gap_for(asked, one.nodes):
            verdict = ", though a node has that free"
        else:
            verdict = ", more than any of its nodes has free" if pool.open else ""
        who, size = name(f"{one.namespace}/{one.workload.name}"), _size(asked)
        what = size and say(" of {}{}", size, verdict)
        yield say("Waiting: {}, {}{}.", who, counted(one.pods, "pod"), what)
    if rest := pool.waiting[_MOST_NAMED:]:
        pods = counted(sum(one.pods for one in rest), "pod")
        yield say("Also waiting: {} of {}.", pods, counted(len(rest), "other workload"))


def _growth(pool: Pool) -> Text:
    if pool.node_pool and pool.node_pool.not_ready:
        return say("Karpenter can add nothing: the pool is not Ready.")
    if (room := pool.room) is not None:
        if spent := [resource(key) for key in room if not room[key]]:
            return say("Karpenter can add nothing: the pool is at its limit of {}.", listed(spent))
        return say("Karpenter may add {}.", _size(room) or "nodes without a limit")
    if not (groups := pool.groups):
        return ()
    size, most = (sum(one.status.size for one in groups), sum(one.status.maximum for one in groups))
    more = sum(one.status.maximum - one.status.size for one in groups if one.may_grow)
    if more:
        return say("The autoscaler may add {}, to a maximum of {}.", counted(more, "node"), most)
    why = f"it is at its maximum of {most}" if size >= most else "the group is failing or unhealthy"
    return say("The autoscaler can add nothing: {}.", why)


def _size(amounts: Mapping[str, int]) -> Text:
    parts = [measure(key, value) for key, value in amounts.items() if value]
    return listed(parts, most=len(parts))
