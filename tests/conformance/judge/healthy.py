"""Seeded manifests of a cluster, and of a team's namespace in it, in which everything runs."""

from copy import deepcopy
from typing import NamedTuple

from tests.conformance.judge.intent import admitting_nodes, pod_spec_of
from tests.support import builders
from tests.support.builders import HOSTNAME, ZONE, container, manifest

ARCH, OS = "kubernetes.io/arch", "kubernetes.io/os"
INSTANCE_TYPE, GPU = "node.kubernetes.io/instance-type", "nvidia.com/gpu"


class Provider(NamedTuple):
    pool_key: str
    zones: list
    machines: list  # general, large, arm64 and GPU
    driver: str
    storage_classes: list  # the default first


PROVIDERS = [
    Provider(
        "eks.amazonaws.com/nodegroup",
        ["eu-west-1a", "eu-west-1b", "eu-west-1c"],
        ["m6i.4xlarge", "c6i.8xlarge", "m7g.4xlarge", "g5.4xlarge"],
        "ebs.csi.aws.com",
        ["gp3", "fast-ssd", "shared-files"],
    ),
    Provider(
        "cloud.google.com/gke-nodepool",
        ["us-central1-a", "us-central1-b", "us-central1-f"],
        ["n2-standard-16", "c2d-highcpu-32", "t2a-standard-16", "g2-standard-16"],
        "pd.csi.storage.gke.io",
        ["standard-rwo", "premium-rwo", "filestore"],
    ),
    Provider(
        "kubernetes.azure.com/agentpool",
        ["westeurope-1", "westeurope-2", "westeurope-3"],
        ["Standard_D16s_v5", "Standard_F32s_v2", "Standard_D16ps_v5", "Standard_NC16as_T4_v3"],
        "disk.csi.azure.com",
        ["managed-csi", "premium-zrs", "azurefile"],
    ),
]
_APPS = ["checkout", "payments", "search-api", "ledger", "image-resizer", "notifier", "orders"]
_TEAMS = ["shop", "billing", "platform", "growth", "logistics", "media", "identity"]
_SURGE = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
_IN_PLACE = {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}
_ON_DELETE = {"updateStrategy": {"type": "OnDelete"}}
_CLAIMS_GO = {"whenDeleted": "Delete", "whenScaled": "Delete"}
# Each kind has a row for each way to roll it out, so the commonest kinds are drawn most.
_KINDS = [
    *[("Deployment", {})] * 2,
    ("Deployment", {"strategy": _SURGE}),
    ("Deployment", {"strategy": _IN_PLACE}),
    ("Deployment", {"strategy": {"type": "Recreate"}}),
    ("StatefulSet", {}),
    ("StatefulSet", {"podManagementPolicy": "Parallel"}),
    ("StatefulSet", {"persistentVolumeClaimRetentionPolicy": _CLAIMS_GO}),
    ("StatefulSet", {"replicas": 2, "updateStrategy": {"rollingUpdate": {"partition": 1}}}),
    ("StatefulSet", _ON_DELETE),
    ("DaemonSet", {}),
    ("DaemonSet", {"updateStrategy": _SURGE}),
    ("DaemonSet", _ON_DELETE),
    ("ReplicaSet", {}),
    ("ReplicationController", {}),
    *[("Job", {})] * 2,
    ("CronJob", {}),
    *[("Pod", {})] * 2,
]


class Cluster(NamedTuple):
    provider: Provider
    manifests: list
    placements: list  # the pod spec fields of each way to ask for some of its nodes
    priority_classes: list


class Team(NamedTuple):
    surroundings: list  # what is in the namespace before the workload
    workload: dict
    owned: list  # objects that belong to the workload, and go when it is deleted


def healthy_cluster(rng):
    """Its nodes have room for ten teams, wherever their pods go."""
    provider = rng.choice(PROVIDERS)
    general, large, arm, accelerated = provider.machines
    reserved = rng.choice(["batch", "analytics", "memory-optimized", "ingest"])
    purpose = rng.choice(["workload-type", "example.com/node-role", "team"])
    reservation = f"{rng.choice(['dedicated', 'example.com/reserved-for'])}={reserved}"
    main = rng.choice(["general", "default-pool", "apps"])
    sandbox = {"sandbox.example.com/runtime": "gvisor"}
    [sandboxed] = map("=".join, sandbox.items())
    pools = {
        main: (general, {"disktype": "ssd"}, []),
        reserved: (large, {purpose: reserved}, [reservation]),
    }
    zone = rng.choice(provider.zones)
    placements = [
        {},
        {"nodeSelector": {provider.pool_key: main}},
        {"nodeSelector": {"disktype": "ssd", ARCH: "amd64"}},
        {"nodeSelector": {ZONE: zone}},
        {"nodeSelector": {HOSTNAME: f"{main}-{zone}"}},
        {"nodeSelector": {INSTANCE_TYPE: general}},
        {"nodeSelector": {provider.pool_key: reserved}, "tolerations": [_tolerate(reservation)]},
        {"nodeSelector": {purpose: reserved}, "tolerations": [_tolerate(reservation)]},
    ]
    extras = rng.sample(["arm", "gpu", "sandbox"], 2)
    if "arm" in extras:
        pools["arm"] = (arm, {ARCH: "arm64"}, ["architecture=arm64"])
        tolerations = [_tolerate("architecture=arm64")]
        placements += [{"nodeSelector": {ARCH: "arm64"}, "tolerations": tolerations}] * 2
    if "gpu" in extras:
        pools["gpu"] = (accelerated, {"accelerator": "nvidia-tesla"}, [f"{GPU}=present"])
        on_gpu = {"devices": {GPU: "1"}, "tolerations": [_tolerate(GPU)]}
        placements += [on_gpu, on_gpu | {"nodeSelector": {"accelerator": "nvidia-tesla"}}]
    if "sandbox" in extras:
        pools["sandbox"] = (general, sandbox, [sandboxed])
        placements += [{"runtimeClassName": "gvisor"}] * 2
    nodes = [
        builders.node(
            f"{pool}-{zone}",
            "31850m" if machine == large else "15890m",
            "58Gi",
            labels={provider.pool_key: pool, ZONE: zone, INSTANCE_TYPE: machine}
            | {OS: "linux", ARCH: "amd64", **labels},
            taints=taints,
            offers={"ephemeral-storage": "95Gi"} | ({GPU: "32"} if pool == "gpu" else {}),
        )
        for pool, (machine, labels, taints) in pools.items()
        for zone in provider.zones
    ]
    if rng.random() < 0.3:
        role = "node-role.kubernetes.io/control-plane"
        labels = {role: "", ZONE: provider.zones[0], OS: "linux", ARCH: "amd64"}
        nodes.append(builders.node("control-plane", labels=labels, taints=[role]))
    storage = [
        builders.storage_class(name, provider.driver, waits=True)
        for name in provider.storage_classes
    ]
    storage[0]["metadata"]["annotations"]["storageclass.kubernetes.io/is-default-class"] = "true"
    priorities = {"business-critical": 100_000, "high-priority": 10_000, "background": 100}
    classes = [
        *(manifest("PriorityClass", name, value=value) for name, value in priorities.items()),
        manifest("RuntimeClass", "hardened", handler="crun"),
        manifest(
            "RuntimeClass",
            "gvisor",
            handler="runsc",
            overhead={"podFixed": {"cpu": "50m"}},
            scheduling={"nodeSelector": sandbox, "tolerations": [_tolerate(sandboxed)]},
        ),
    ]
    proxy = builders.workload(
        "DaemonSet",
        "kube-proxy",
        namespace="kube-system",
        tolerations=[{"operator": "Exists"}],
        priorityClassName="system-node-critical",
    )
    manifests = [*nodes, *storage, *classes, _account("default", "kube-system"), proxy]
    return Cluster(provider, manifests, placements, list(priorities))


def healthy_team(rng, cluster, number):
    name, namespace = rng.choice(_APPS), f"{rng.choice(_TEAMS)}-{number}"
    kind, extra = deepcopy(rng.choice(_KINDS))
    # A DaemonSet heeds no device or RuntimeClass when it chooses its nodes.
    suitable = [
        one for one in cluster.placements if kind != "DaemonSet" or not one or "nodeSelector" in one
    ]
    placement = deepcopy(rng.choice(suitable))
    devices = placement.pop("devices", None)
    # The API server would refuse a bare pod that broke these, and nothing would be stuck.
    has_quota, has_limit_range = (kind != "Pod" and rng.random() < odds for odds in (0.35, 0.15))
    neighbour = rng.choice(["cache", "redis", "session-store"])
    beside = builders.deployment(neighbour, 1, namespace, **deepcopy(placement))
    pod_spec_of(beside)["containers"] = [_container(rng, neighbour, "100m", "128Mi", True, devices)]
    surroundings = [_account("default", namespace), beside]

    replicas = extra.get("replicas", rng.randint(1, 3))
    if kind == "Pod":
        workload = builders.pod(name, namespace, labels={"app": name}, **placement)
    else:
        workload = builders.workload(kind, name, replicas, namespace, extra=extra, **placement)
    if kind == "ReplicationController":
        workload["spec"]["selector"] = {"app": name}
    spec = pod_spec_of(workload)
    size = rng.choice(["200m", "250m", "500m"]), rng.choice(["256Mi", "512Mi", "768Mi", "1Gi"])
    spec["containers"] = [_container(rng, name, *size, has_limit_range, devices)]
    if rng.random() < 0.3:
        helper = _container(rng, "helper", "100m", "128Mi", has_limit_range)
        spec.setdefault(rng.choice(["containers", "initContainers"]), []).append(helper)
    _choose_classes(rng, cluster, spec)
    _vary_node_selection(rng, spec)
    if rng.random() < 0.25:
        spec["serviceAccountName"] = f"{name}-runner"
        surroundings.insert(0, _account(f"{name}-runner", namespace))
    if kind != "DaemonSet":
        hosts = len(admitting_nodes(spec, cluster.manifests))
        _relate_to_pods(rng, spec, name, beside, may_keep_apart=hosts > replicas)
    surroundings += _add_storage(rng, cluster.provider, workload)
    if has_quota:
        hard = {"requests.cpu": "40", "requests.memory": "80Gi", "pods": "50"}
        surroundings.insert(0, manifest("ResourceQuota", "compute", namespace, spec={"hard": hard}))
    if has_limit_range:
        limit = {"type": "Container", "max": {"memory": "4Gi"}, "default": {"memory": "64Mi"}}
        surroundings.insert(0, manifest("LimitRange", "sizes", namespace, spec={"limits": [limit]}))
    owns = kind in {"Pod", "Job"} and rng.random() < 0.5
    owned = [manifest("ConfigMap", "run-inputs", namespace, data={"run": "41"})] if owns else []
    return Team(surroundings, workload, owned)


def _account(name, namespace):
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}


def _tolerate(text):
    key, _, value = text.partition("=")
    match = {"operator": "Equal", "value": value} if value else {"operator": "Exists"}
    return {"key": key, **match, "effect": "NoSchedule"}


def _container(rng, name, cpu, memory, needs_limit, devices=None):
    requests = {"cpu": cpu, "memory": memory}
    if rng.random() < 0.15:
        requests["ephemeral-storage"] = "500Mi"
    shapes = [(requests, {"memory": memory}), (requests, requests), ({}, requests), (requests, {})]
    requests, limits = rng.choice(shapes[:-1] if needs_limit else shapes)
    resources = {"requests": dict(requests), "limits": limits | (devices or {})}
    return container(name, image=f"registry.example/{name}:2.0", resources=resources)


def _choose_classes(rng, cluster, spec):
    if rng.random() < 0.3:
        spec["priorityClassName"] = rng.choice(cluster.priority_classes)
    if rng.random() < 0.1:
        spec.setdefault("runtimeClassName", "hardened")
    if rng.random() < 0.2:
        spec["schedulerName"] = "default-scheduler"


def _vary_node_selection(rng, spec):
    if rng.random() < 0.2:
        spec.setdefault("nodeSelector", {})[OS] = "linux"
    if "nodeSelector" in spec and rng.random() < 0.4:
        selector = spec.pop("nodeSelector")
        term = [builders.expression(key, "In", value) for key, value in selector.items()]
        spec["affinity"] = builders.node_affinity(term)


def _relate_to_pods(rng, spec, name, beside, may_keep_apart):
    relation = rng.choice(["near", "spread", "apart", None])
    if relation == "near":
        metadata = beside["metadata"]
        scope = {"namespaces": [metadata["namespace"]]} if rng.random() < 0.3 else {}
        near = builders.near(metadata["name"], rng.choice([ZONE, HOSTNAME]), **scope)
        spec.setdefault("affinity", {}).update(near)
    elif relation == "spread":
        spec["topologySpreadConstraints"] = [builders.spread(name)]
    elif relation == "apart" and may_keep_apart:
        spec.setdefault("affinity", {}).update(builders.apart_from(name))


def _add_storage(rng, provider, workload):
    """Returns the claims that must exist."""
    spec, metadata = pod_spec_of(workload), workload["metadata"]
    *disks, files = provider.storage_classes
    claims = []
    if workload["kind"] == "StatefulSet" and rng.random() < 0.6:
        template = builders.claim("data", rng.choice(disks))["spec"]
        workload["spec"]["volumeClaimTemplates"] = [
            {"metadata": {"name": "data"}, "spec": template}
        ]
    elif rng.random() < 0.3:
        name = f"{metadata['name']}-{rng.choice(['uploads', 'data', 'models'])}"
        alone = workload["kind"] == "Pod"
        class_, mode = (rng.choice(disks), "ReadWriteOnce") if alone else (files, "ReadWriteMany")
        claims = [
            builders.claim(one, class_, mode=mode, namespace=metadata["namespace"])
            for one in (name, "nightly-backups")
        ]
        spec["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]
    else:
        return []
    spec["containers"][0]["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
    return claims
