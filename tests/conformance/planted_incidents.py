"""Seeded incidents: a healthy cluster, and one known change that leaves `web` stuck."""

import json
import shlex
from collections.abc import Callable
from random import Random
from typing import NamedTuple

from bot.diagnosis import ChangeKind, FixKind
from tests.support.builders import (
    ZONE,
    apart_from,
    deployment,
    manifest,
    node,
    pod_spec,
    spread,
    workload,
)

GENERAL = {"pool": "general"}
TOLERATION = {"key": "team", "operator": "Exists"}


class Incident(NamedTuple):
    healthy: list  # steps, as in `stage`
    change: list
    changed: ChangeKind | None  # what the answer must say happened
    named: list  # names and amounts that the explanation must have
    first_fix: FixKind
    replicas: int | None = None  # that the author meant, where the workload has a number
    by_hand: str = ""  # carries out a first fix that is advice without a command of its own


class Cluster:
    """Workers in three zones and a system node, in sizes that the seed picks."""

    def __init__(self, seed):
        self.random = Random(seed)
        self.cores = self.random.choice([4, 8, 16])
        self.names = [f"n{number}" for number in range(self.random.randint(3, 5))]
        self.count = len(self.names)

    def nodes(self, **fields):
        workers = [
            node(name, self.cores, "32Gi", labels=GENERAL | {ZONE: "abc"[index % 3]}, **fields)
            for index, name in enumerate(self.names)
        ]
        return [*workers, node("system", taints=["CriticalAddonsOnly"])]

    def share(self, fraction):
        return f"{int(self.cores * 1000 * fraction)}m"

    def one_each(self, **spec):
        """A Deployment with one replica on each worker, and no room for another."""
        return deployment("web", self.count, cpu=self.share(0.6), **spec)


def patch(kind, change, name="web"):
    return f"kubectl -n shop patch {kind} {name} --type merge -p {shlex.quote(json.dumps(change))}"


def roll(kind, **spec):
    return patch(kind, {"spec": {"template": {"spec": pod_spec(**spec)}}})


def ready(host, state):
    status = {"status": {"conditions": [{"type": "Ready", "status": state}]}}
    return patch("node", status, host) + " --subresource status"


def bad_rollout(old, new, named, kinds=("Deployment", "Recreate", "StatefulSet"), **node_fields):
    def incident(cluster):
        kind, replicas = cluster.random.choice(kinds), cluster.random.randint(1, 6)
        extra = {"strategy": {"type": kind}} if kind == "Recreate" else {}
        kind = "Deployment" if extra else kind
        healthy = [
            cluster.nodes(**node_fields),
            [workload(kind, "web", replicas, extra=extra, **old)],
        ]
        size = None if kind == "DaemonSet" else replicas
        return Incident(
            healthy, [roll(kind, **new)], ChangeKind.ROLLOUT, named, FixKind.ROLL_BACK, size
        )

    return incident


def mended_statefulset(cluster):
    healthy = [cluster.nodes(), [workload("StatefulSet", "web", 2, memory="1Gi")]]
    change = [roll("StatefulSet", memory="48Gi"), roll("StatefulSet", memory="2Gi")]
    return Incident(healthy, change, None, ["48Gi"], FixKind.DELETE_STALE_POD, 2)


def no_room_to_surge(cluster):
    asked = cluster.share(0.6)
    others = deployment("batch", cluster.count - 1, "data", cpu=asked)
    healthy = [cluster.nodes(), [others, deployment(cpu=asked)]]
    change = ["kubectl -n shop set env deployment/web KEY=hunter2"]
    return Incident(healthy, change, ChangeKind.ROLLOUT, ["data/batch"], FixKind.ADD_NODES, 1)


def own_host_port(cluster):
    healthy = [
        cluster.nodes(),
        [
            deployment(
                "web",
                cluster.count,
                host_port=80,
                extra={"strategy": {"rollingUpdate": {"maxUnavailable": 0}}},
            )
        ],
    ]
    change = ["kubectl -n shop rollout restart deployment/web"]
    return Incident(
        healthy, change, ChangeKind.ROLLOUT, ["80"], FixKind.UNBLOCK_ROLLOUT, cluster.count
    )


def scale_up(cluster):
    replicas = cluster.count + cluster.random.choice([1, 4, 9])
    change = [f"kubectl -n shop scale deployment web --replicas={replicas}"]
    healthy = [cluster.nodes(), [cluster.one_each()]]
    return Incident(healthy, change, ChangeKind.SCALE_UP, ["cpu"], FixKind.ADD_NODES, replicas)


def quota_reached(cluster):
    replicas = cluster.random.randint(5, 9)
    quota = manifest("ResourceQuota", "team", spec={"hard": {"requests.cpu": "2", "pods": "6"}})
    healthy = [[*cluster.nodes(), quota], [deployment("web", 4, cpu="500m")]]
    change = [f"kubectl -n shop scale deployment web --replicas={replicas}"]
    return Incident(healthy, change, ChangeKind.SCALE_UP, ["team"], FixKind.RAISE_QUOTA, replicas)


def preempted(cluster):
    urgent = manifest("PriorityClass", "urgent", value=1000)
    newcomer = deployment("reindex", 1, "data", cpu=cluster.share(0.8), priorityClassName="urgent")
    healthy = [[*cluster.nodes(), urgent], [cluster.one_each()]]
    return Incident(
        healthy,
        [[newcomer]],
        ChangeKind.PREEMPTION,
        ["data/reindex"],
        FixKind.ADD_NODES,
        cluster.count,
    )


def new_neighbour(cluster):
    room = f"kubectl -n shop scale deployment web --replicas={cluster.count - 1}"
    newcomer = deployment("etl", 1, "data", cpu=cluster.share(0.8))
    change = [[newcomer], f"kubectl -n shop scale deployment web --replicas={cluster.count}"]
    healthy = [cluster.nodes(), [cluster.one_each()], room]
    return Incident(
        healthy, change, ChangeKind.NEIGHBOUR, ["data/etl"], FixKind.ADD_NODES, cluster.count
    )


def daemon_comes_last(cluster):
    # Three on each node, since evicting every replica of a workload would be drastic.
    full = deployment("batch", 3 * cluster.count, "data", cpu=cluster.share(0.33))
    daemon = workload("DaemonSet", cpu="200m")
    return Incident(
        [cluster.nodes(), [full]], [[daemon]], None, ["data/batch"], FixKind.SET_PRIORITY
    )


def under_replicas(command, changed, named, first_fix):
    def incident(cluster):
        replicas = cluster.count + 2
        healthy = [cluster.nodes(), [deployment("web", replicas, cpu="1", nodeSelector=GENERAL)]]
        one = "kubectl -n shop get pod -o name | sed -n 1p | xargs kubectl -n shop delete"
        return Incident(
            healthy,
            [command.format(" ".join(cluster.names)), one],
            changed,
            named,
            first_fix,
            replicas,
        )

    return incident


def node_drained(cluster):
    healthy = [cluster.nodes(), [deployment("web", cluster.count, affinity=apart_from("web"))]]
    change = ["kubectl drain n1 --force"]
    return Incident(
        healthy,
        change,
        ChangeKind.NODE_DRAINED,
        ["n1"],
        FixKind.REPAIR_NODE,
        cluster.count,
        "kubectl uncordon n1",
    )


def node_deleted(cluster):
    gone = "kubectl delete node n1; kubectl delete pod -A --field-selector spec.nodeName=n1 --force"
    healthy = [cluster.nodes(), [cluster.one_each()]]
    return Incident(
        healthy, [gone], ChangeKind.NODE_DELETED, ["n1"], FixKind.ADD_NODES, cluster.count
    )


def zone_lost(cluster):
    at_once = [
        {
            "key": "node.kubernetes.io/unreachable",
            "operator": "Exists",
            "effect": "NoExecute",
            "tolerationSeconds": 0,
        }
    ]
    made = deployment("web", 6, topologySpreadConstraints=[spread()], tolerations=at_once)
    return Incident(
        [cluster.nodes(), [made]],
        [ready("n2", "Unknown")],
        ChangeKind.ZONE_LOST,
        ["c"],
        FixKind.REPAIR_NODE,
        6,
        by_hand=ready("n2", "True"),
    )


INCIDENTS: dict[str, Callable] = {
    "rollout raises memory": bad_rollout(
        {"memory": "768Mi"}, {"memory": "48Gi"}, ["768Mi", "48Gi"]
    ),
    "daemon's rollout raises memory": bad_rollout(
        {"memory": "768Mi"}, {"memory": "48Gi"}, ["768Mi", "48Gi"], ["DaemonSet"]
    ),
    "rollout changes the selector": bad_rollout(
        {"nodeSelector": GENERAL},
        {"nodeSelector": {"pool": "batch"}},
        ["pool=general", "pool=batch"],
    ),
    "rollout drops a toleration": bad_rollout(
        {"tolerations": [TOLERATION]}, {"tolerations": None}, ["team"], taints=["team"]
    ),
    "rollout adds a missing claim": bad_rollout({}, {"claims": ["uploads"]}, ["uploads"]),
    "rollout adds a spread": bad_rollout(
        {}, {"topologySpreadConstraints": [spread(topology="rack")]}, ["rack"]
    ),
    "mended StatefulSet": mended_statefulset,
    "no room to surge": no_room_to_surge,
    "own host port": own_host_port,
    "scale-up": scale_up,
    "quota reached": quota_reached,
    "preempted": preempted,
    "new neighbour": new_neighbour,
    "daemon comes last": daemon_comes_last,
    "label removed": under_replicas(
        "kubectl label node {} pool-",
        ChangeKind.NODE_LABEL,
        ["pool=general"],
        FixKind.RESTORE_LABEL,
    ),
    "taint added": under_replicas(
        "kubectl taint node {} audit=true:NoSchedule",
        ChangeKind.NODE_TAINT,
        ["audit=true"],
        FixKind.REMOVE_TAINT,
    ),
    "node drained": node_drained,
    "node deleted": node_deleted,
    "zone lost": zone_lost,
}
