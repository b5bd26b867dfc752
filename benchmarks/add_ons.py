"""Karpenter's pools, Kueue's queues and published devices, on top of a generated cluster."""

import json
import re
from itertools import cycle

from benchmarks import manifests
from tests.support import autoscalers, builders, devices, queues

_POOLS, _QUEUED_PER_NAMESPACE, _DEVICES_PER_NODE = 50, 20, 8
CLAIMING = "claims"  # the namespace whose stuck pods claim devices
_QUEUES = 20
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ")
_NO_DEVICE = (
    "0/{0} nodes are available: {0} cannot allocate all claims. still not schedulable, "
    "preemption: 0/{0} nodes are available: {0} Preemption is not helpful for scheduling."
)


def objects_for(cluster):
    yield from _pools()
    yield from map(_made_recent, _queues(cluster.namespace_names))
    yield from _devices([node["metadata"]["name"] for node in cluster.nodes], cluster.running)


def claiming_pods(nodes):
    """Twenty pods, each with a selector of its own, which ask for what is held or absent."""
    for number in range(20):
        name = f"claiming-{number}"
        made = builders.pod(name, CLAIMING, resourceClaims=devices.from_template(name))
        yield builders.refused(made, _NO_DEVICE.format(nodes), manifests.BORN)


def passing(cluster):
    """A pod, a claim and a Workload that come and go."""
    host, namespace = cluster.nodes[-1]["metadata"]["name"], cluster.namespace_names[-1]
    claim = devices.resource_claim("passing", namespace=namespace)
    yield builders.pod("passing", namespace, on=host)
    yield devices.allocated(claim, host, ["gpu-0"], "passing")
    yield queues.queued_job("passing", namespace=namespace)[1]


def _made_recent(made):
    """The builders' times are fixed, and would soon count as long-standing."""
    return json.loads(_TIME.sub(manifests.BORN, json.dumps(made)))


def _pools():
    for number in range(_POOLS):
        name = f"pool-{number}"
        yield autoscalers.node_pool(
            name, labels={"pool": name}, taints=[f"team={name}"], limits={"cpu": "1000"}
        )


def _queues(namespaces):
    yield queues.flavor()
    for number in range(_QUEUES):
        yield queues.cluster_queue(f"queue-{number}", 100, used=100, cohortName="all")
        yield queues.admitted_workload(
            f"running-{number}", 100, namespaces[number], f"queue-{number}"
        )
    for number, namespace in enumerate(namespaces):
        yield queues.local_queue(feeds=f"queue-{number % _QUEUES}", namespace=namespace)
    for number, namespace in zip(range(_QUEUED_PER_NAMESPACE * len(namespaces)), cycle(namespaces)):
        yield from queues.queued_job(f"queued-{number}", 2, f"{100 + number}m", namespace=namespace)


def _devices(node_names, running):
    """Each node has eight, of which claims hold all but one."""
    yield devices.device_class()
    yield builders.manifest("Namespace", CLAIMING)
    holders = iter(reversed(running))
    for host in node_names:
        published = [devices.device(f"gpu-{n}", numa=n % 2) for n in range(_DEVICES_PER_NODE)]
        for device in published:
            device["attributes"]["uuid"] = {"string": manifests.uid(host, device["name"])}
        yield devices.resource_slice(host, published)
        for device in published[1:]:
            holder = next(holders)
            claim = devices.resource_claim(holder.name, namespace=holder.namespace)
            yield devices.allocated(claim, host, [device["name"]], holder.name)
    for number in range(20):
        least = f"{number + (30 if number % 2 else 50)}Gi"
        selector = f'device.capacity["{devices.DRIVER}"].memory.isGreaterThan(quantity("{least}"))'
        request, same = devices.asking(selector, count=2), "numa" if number % 4 == 1 else None
        yield devices.claim_template(f"claiming-{number}", request, same=same, namespace=CLAIMING)
