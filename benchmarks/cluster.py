"""A generated cluster of any size: which objects it has, and where its pods are."""

from itertools import count, cycle, islice
from random import Random
from typing import NamedTuple

from benchmarks import manifests
from benchmarks.stuck_scenarios import TOLERATES_GPU, stuck_scenario
from bot.model.nodes import CORDON
from tests.support.builders import apart_from, manifest

STUCK_PER_NAMESPACE = 20  # workloads
_OLD_REVISIONS = 3
_REPLICAS = (2, 3, 3, 5, 10, 10, 20, 30, 50, 67)


class Size(NamedTuple):
    nodes: int
    running: int
    pending: int
    shapes: int

    def times(self, scale):
        return Size(*(round(count * scale) for count in self))


class Replica(NamedTuple):
    owner: dict
    name: str
    node: str = ""
    verdict: str = ""  # why it has no node

    @property
    def namespace(self):
        return self.owner["metadata"]["namespace"]

    @property
    def is_stateful(self):
        """A tenth of the healthy pods are, in a replay."""
        kind, _, number = self.owner["metadata"]["labels"]["app"].partition("-")
        return kind == "service" and int(number) // 10 % 10 == 2


class Cluster:
    def __init__(self, size):
        self.size = size
        self.nodes, self.controllers, self.running, self.pending = [], [], [], []
        self.namespace_names = [f"team-{number}" for number in range(size.nodes // 10)]
        self.namespaces = [manifest("Namespace", name) for name in self.namespace_names]
        self.budgets = []
        self._pools = {}
        self._serial, self._deployments = count(), count()
        self._add_nodes()
        self._add_daemons()
        self._add_stuck()
        self._add_healthy()

    def replica_of(self, owner, node="", verdict=""):
        return Replica(
            owner, f"{owner['metadata']['name']}-{next(self._serial):05x}", node, verdict
        )

    def _add_nodes(self):
        gpu = self.size.nodes // 10
        pools = {"edge": 12, "db": 6, "gpu": gpu, "general": self.size.nodes - gpu - 18}
        for pool, size in pools.items():
            self._pools[pool] = [f"{pool}-{number:04}" for number in range(size)]
            for name, zone in zip(self._pools[pool], cycle(manifests.ZONES)):
                traits = {"taints": ["dedicated=gpu"], "gpus": 4} if pool == "gpu" else {}
                if pool == "edge" and zone == manifests.ZONES[-1]:
                    traits = {"taints": [CORDON], "cordoned": True}
                self.nodes.append(manifests.node(name, pool, zone, **traits))

    def _add_daemons(self):
        requests, anywhere = {"cpu": "100m", "memory": "128Mi"}, [{"operator": "Exists"}]
        for app in ("log-agent", "node-exporter"):
            template = manifests.template(app, "1", requests, tolerations=anywhere)
            owner = manifests.controller("DaemonSet", app, self.namespace_names[-1], template)
            self.controllers.append(owner)
            self.running += [
                self.replica_of(owner, node["metadata"]["name"]) for node in self.nodes
            ]

    def _add_stuck(self):
        stuck = self.size.pending // self.size.shapes
        for number in range(self.size.shapes):
            app, namespace = f"stuck-{number}", self.namespace_names[number // STUCK_PER_NAMESPACE]
            scenario = stuck_scenario(number, app)
            rules = scenario.rules | {"nodeSelector": {"pool": scenario.pool}}
            before = scenario.requests | ({"cpu": "10m"} if scenario.mid_rollout else {})
            earlier, latest = (
                (scenario.running, stuck) if scenario.mid_rollout else (0, scenario.running + stuck)
            )
            old, new = self._deploy(
                app, namespace, rules, (before, earlier), (scenario.requests, latest)
            )
            nodes = self._pools.get(scenario.pool, [])[: scenario.running]
            self.running += [self.replica_of(old if earlier else new, node) for node in nodes]
            self.pending += [self.replica_of(new, verdict=scenario.verdict) for _ in range(stuck)]

    def _add_healthy(self):
        random = Random(0)
        next_nodes = {pool: cycle(names) for pool, names in self._pools.items()}
        for number, wanted in enumerate(cycle(_REPLICAS)):
            replicas = min(wanted, self.size.running - len(self.running))
            if not replicas:
                return
            app, decade = f"service-{number}", number // 10 % 10
            pool = "gpu" if decade == 0 else "general"
            rules = {"nodeSelector": {"pool": pool}}
            if pool == "gpu":
                rules["tolerations"] = TOLERATES_GPU
            if decade == 1:
                rules["affinity"] = apart_from(app)
            requests = {
                "cpu": f"{random.randrange(100, 650, 50)}m",
                "memory": f"{random.randrange(128, 2048, 64)}Mi",
            }
            namespace = random.choice(self.namespace_names)
            _, owner = self._deploy(app, namespace, rules, (requests, 0), (requests, replicas))
            self.running += [
                self.replica_of(owner, host) for host in islice(next_nodes[pool], replicas)
            ]

    def _deploy(self, app, namespace, rules, *revisions):
        """A Deployment, and a ReplicaSet for each revision's requests and replicas, returned.

        Older revisions, scaled to zero, come before them. One in ten has a disruption budget.
        """
        idle = sum(not replicas for _, replicas in revisions)
        history = [(revisions[0][0], 0)] * (_OLD_REVISIONS - idle) + [*revisions]
        sets = []
        for number, (requests, replicas) in enumerate(history, 1):
            revision = manifests.uid(app, str(number))[:8]
            template = manifests.template(app, revision, requests, **rules)
            name = f"{app}-{revision}"
            made = manifests.controller("ReplicaSet", name, namespace, template, replicas)
            sets.append(manifests.at_revision(number, made))
        wanted = max(replicas for _, replicas in revisions)
        deployment = manifests.controller("Deployment", app, namespace, template, wanted)
        self.controllers += [
            manifests.at_revision(len(history), deployment),
            *(manifests.owned_by(deployment, replica_set) for replica_set in sets),
        ]
        # Eleven apart within each hundred, so that every size and kind of workload gets some.
        if next(self._deployments) % 100 % 11 == 0:
            self.budgets.append(manifests.budget(app, namespace))
        return sets[-len(revisions) :]
