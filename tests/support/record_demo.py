"""Records the demo's cluster from a real control plane: python -m tests.support.record_demo"""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tests.conformance.compare import stage
from tests.conformance.steady_state import wait_until_steady
from tests.support import queues
from tests.support.autoscalers import node_pool, pool_node
from tests.support.builders import claim, deployment, manifest, node, storage_class, workload
from tests.support.control_plane import ControlPlane

RECORDING = Path(__file__).parents[2] / "bot/demo/cluster.json"
GENERAL = {"pool": "general"}
BATCH = {"nodeSelector": {"pool": "batch"}, "tolerations": [{"key": "batch", "operator": "Exists"}]}
KINDS = (
    "nodes,namespaces,pods,deployments,replicasets,statefulsets,jobs,pvc,storageclasses,events,"
    "resourcequotas"
)
OVER_QUOTA = ("invoices", "refunds", "shipping")  # the incident
# The pods are seconds old when they are recorded, so their times are set back by this much.
MINUTES_STUCK = {
    "checkout": 14,
    "trainer": 130,
    "search": 47,
    "thumbnails": 9,
    "etl": 25,
    "api": 12,
    "transcoder": 22,
    **dict.fromkeys(OVER_QUOTA, 52),
}

NODES = [
    node("control-1", taints=["node-role.kubernetes.io/control-plane"]),
    node("node-5", 8, "16Gi", labels=GENERAL | {"disktype": "ssd"}),
    node("node-6", 8, "16Gi", labels=GENERAL | {"disktype": "ssd"}),
    node("node-7", 8, "16Gi", labels=GENERAL),
    *(
        node(
            name,
            16,
            "64Gi",
            labels={"pool": "gpu"},
            taints=["dedicated=ml"],
            offers={"nvidia.com/gpu": "2"},
        )
        for name in ("gpu-1", "gpu-2")
    ),
    *(
        pool_node(name, 8, "batch", labels={"pool": "batch"}, memory="32Gi", taints=["batch"])
        for name in ("batch-1", "batch-2")
    ),
    storage_class("standard"),
]
NEIGHBOURS = [
    deployment(
        name, namespace="platform", memory=memory, nodeSelector={"kubernetes.io/hostname": host}
    )
    for name, memory, host in [
        ("metrics", "3Gi", "node-5"),
        ("logs", "3Gi", "node-6"),
        ("gateway", "2800Mi", "node-7"),
    ]
]
HEALTHY = [
    deployment("api", 3, "payments", memory="768Mi", nodeSelector=GENERAL),
    deployment("reindex", 2, "data", cpu=5, **BATCH),
    deployment("transcoder", 2, "media", cpu=2, **BATCH),
    deployment("ledger", 2, "orders", cpu=1, nodeSelector=GENERAL),
]
CHANGES = [
    "kubectl -n orders create quota compute --hard=requests.cpu=2",
    "kubectl -n payments set resources deployment api --requests=memory=48Gi",
    "kubectl -n media scale deployment transcoder --replicas=5",
]
STUCK_WORKLOADS = [
    deployment("checkout", 5, cpu="500m", memory="8Gi", nodeSelector=GENERAL),
    workload("Job", "trainer", cpu=4, memory="16Gi", devices={"nvidia.com/gpu": "1"}),
    claim("search-index", "standrad"),
    workload("StatefulSet", "search", claims=["search-index"]),
    deployment("thumbnails", 2, nodeSelector={"disktype": "sdd"}),
    *(deployment(name, 2, "orders", cpu="500m", nodeSelector=GENERAL) for name in OVER_QUOTA),
]
# Neither Kueue nor Karpenter runs, so these are added to the recording as they are.
ADDED = [
    node_pool(
        "batch",
        labels={"pool": "batch"},
        taints=["batch"],
        limits={"cpu": "16"},
        used={"cpu": "16"},
    ),
    queues.flavor(),
    queues.cluster_queue("batch", cpu=8, used=6),
    queues.local_queue(feeds="batch", namespace="data"),
    queues.admitted_workload("backfill", 6, "data", "batch"),
    *queues.queued_job("etl", namespace="data"),
]


def record():
    with ControlPlane() as plane:
        stage(
            plane,
            [
                [manifest("Namespace", "data"), *NODES, *NEIGHBOURS],
                HEALTHY,
                *CHANGES,
                STUCK_WORKLOADS,
            ],
        )
        wait_until_steady(plane)
        items = json.loads(plane.kubectl("get", KINDS, "-A", "-o", "json"))["items"]
        return [item for item in items if item["kind"] != "Event" or _is_scale_up(item)] + ADDED


def _is_scale_up(event):
    return event.get("message", "").endswith("from 2 to 5")


def _minutes_old(item):
    """What came with a workload's trouble is as old as that, and the rest is older."""
    metadata = item["metadata"]
    app = metadata.get("labels", {}).get("app") or metadata["name"].partition(".")[0]
    is_new = {
        "Pod": item.get("status", {}).get("phase") == "Pending",
        "ReplicaSet": metadata.get("annotations", {}).get("deployment.kubernetes.io/revision")
        == "2",
        "Event": True,
    }.get(item["kind"])
    if item["kind"] == "Workload":
        return MINUTES_STUCK["etl"]
    return MINUTES_STUCK[app] if is_new or app in OVER_QUOTA else 3 * 24 * 60


def aged(item, now):
    moment = f"{now - timedelta(minutes=_minutes_old(item)):%Y-%m-%dT%H:%M:%SZ}"
    item["metadata"]["creationTimestamp"] = moment
    if item["kind"] in {"Deployment", "ReplicaSet"}:  # A quota's refusal has no pod to date it.
        for condition in item["status"].get("conditions", ()):
            if condition["type"] == "ReplicaFailure":
                condition["lastTransitionTime"] = moment
    if item["kind"] == "Event":
        item["firstTimestamp"] = item["lastTimestamp"] = moment
    return item


if __name__ == "__main__":
    recorded, now = record(), datetime.now(UTC) - timedelta(seconds=5)
    items = ",\n".join(json.dumps(aged(item, now), separators=(",", ":")) for item in recorded)
    RECORDING.write_text(f'{{"apiVersion":"v1","kind":"List","items":[\n{items}\n]}}\n')
