"""Objects as bulky as those of a production cluster: a pod is about 6 KB."""

from datetime import UTC, datetime, timedelta
from uuid import NAMESPACE_OID, uuid5

from tests.support import builders
from tests.support.builders import ZONE

# Recent, since an answer leaves out what has been stuck for a week.
BORN = f"{datetime.now(UTC) - timedelta(hours=1):%Y-%m-%dT%H:%M:%SZ}"
GPU = "nvidia.com/gpu"
ZONES = ("eu-west-1a", "eu-west-1b", "eu-west-1c")
_DIGEST = "sha256:" + "9f2c41d7" * 8
_DEFAULTS = {
    "dnsPolicy": "ClusterFirst",
    "enableServiceLinks": True,
    "preemptionPolicy": "PreemptLowerPriority",
    "priority": 0,
    "restartPolicy": "Always",
    "schedulerName": "default-scheduler",
    "securityContext": {},
    "serviceAccountName": "default",
    "terminationGracePeriodSeconds": 30,
}


def uid(*names):
    return str(uuid5(NAMESPACE_OID, "/".join(names)))


def node(name, pool, zone, *, taints=(), cordoned=False, gpus=0):
    labels = {
        "pool": pool,
        ZONE: zone,
        "topology.kubernetes.io/region": "eu-west-1",
        "kubernetes.io/arch": "amd64",
        "kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": f"{pool}.4xlarge",
    }
    offers = {"ephemeral-storage": "200Gi"} | ({GPU: str(gpus)} if gpus else {})
    made = builders.node(
        name, 16, "64Gi", labels=labels, taints=taints, cordoned=cordoned, offers=offers
    )
    states = {"MemoryPressure": "False", "DiskPressure": "False", "PIDPressure": "False"}
    made["status"]["conditions"] = [
        _condition(type_, status, reason=f"Kubelet{type_}", message=f"{type_} is {status}")
        for type_, status in (states | {"Ready": "True"}).items()
    ]
    made["status"]["images"] = [
        {"names": [f"registry.example/team/image-{number}@{_DIGEST}"], "sizeBytes": 90_000_000}
        for number in range(20)
    ]
    return made


def template(app, revision, requests, **rules):
    """The rules are fields of the spec, as the API spells them."""
    container = {
        "name": "app",
        "image": f"registry.example/team/{app}:{revision}",
        "args": ["serve", "--config=/etc/app/config.yaml"],
        "env": [
            {"name": f"{service}_URL", "value": f"http://{service.lower()}.platform.svc:8080"}
            for service in ("AUTH", "BILLING", "CATALOG", "FLAGS", "QUEUE", "TRACING")
        ],
        "ports": [{"name": "http", "containerPort": 8080, "protocol": "TCP"}],
        "resources": {
            "requests": requests,
            "limits": {
                quantity: amount for quantity, amount in requests.items() if quantity != "cpu"
            },
        },
        "readinessProbe": {"httpGet": {"path": "/readyz", "port": "http"}, "periodSeconds": 10},
        "volumeMounts": [{"name": "config", "mountPath": "/etc/app", "readOnly": True}],
    }
    labels = {"app": app, "app.kubernetes.io/part-of": "platform", "pod-template-hash": revision}
    annotations = {"checksum/config": _DIGEST, "prometheus.io/scrape": "true"}
    volumes = [{"name": "config", "configMap": {"name": app}}]
    return {
        "metadata": {"labels": labels, "annotations": annotations},
        "spec": {"containers": [container], "volumes": volumes, **rules},
    }


def controller(kind, name, namespace, template, replicas=None):
    selector = {"matchLabels": {"app": template["metadata"]["labels"]["app"]}}
    spec = {"selector": selector, "template": template}
    if replicas is not None:
        spec["replicas"] = replicas
    return builders.manifest(kind, name, namespace, template["metadata"]["labels"], spec=spec)


def at_revision(number, made):
    made["metadata"]["annotations"] = {"deployment.kubernetes.io/revision": str(number)}
    return made


def budget(app, namespace):
    spec = {"maxUnavailable": 1, "selector": {"matchLabels": {"app": app}}}
    return builders.manifest("PodDisruptionBudget", app, namespace, spec=spec)


def pod(owner, name, node_name=""):
    """With what admission adds: two tolerations, and a token's volume that is named anew."""
    template, namespace = owner["spec"]["template"], owner["metadata"]["namespace"]
    spec, token = template["spec"], f"kube-api-access-{name.rpartition('-')[2]}"
    lifecycle = [
        {"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
        for key in ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
    ]
    sources = [{"serviceAccountToken": {"path": "token", "expirationSeconds": 3607}}]
    spec = spec | {
        "tolerations": [*spec.get("tolerations", ()), *lifecycle],
        "volumes": [*spec["volumes"], {"name": token, "projected": {"sources": sources}}],
        "nodeName": node_name,
    }
    made = builders.manifest("Pod", name, namespace, **template["metadata"], spec=_DEFAULTS | spec)
    made["metadata"]["generateName"] = f"{owner['metadata']['name']}-"
    return owned_by(owner, made)


def pinned(made):
    """As a DaemonSet makes it, with an affinity for its own node."""
    terms = [
        {"matchFields": [builders.expression("metadata.name", "In", made["spec"]["nodeName"])]}
    ]
    made["spec"]["affinity"] = {"nodeAffinity": {builders.REQUIRED: {"nodeSelectorTerms": terms}}}
    return made


def stateful(made):
    """Like a StatefulSet's, with a label and a claim of its own."""
    metadata, name = made["metadata"], made["metadata"]["name"]
    metadata["labels"] = metadata["labels"] | {"statefulset.kubernetes.io/pod-name": name}
    claim = {"name": "data", "persistentVolumeClaim": {"claimName": f"data-{name}"}}
    made["spec"]["volumes"].append(claim)
    return made


def storage_of(name, namespace):
    """The claim and the volume of a stateful pod."""
    volume = builders.volume(f"pvc-{uid(name)}", "ssd", zone=ZONES[0])
    volume["spec"]["claimRef"] = {"namespace": namespace, "name": f"data-{name}", "uid": uid(name)}
    volume["status"]["phase"] = "Bound"
    claim = builders.claim(f"data-{name}", "ssd", volume=f"pvc-{uid(name)}", namespace=namespace)
    return claim, volume


def owned_by(owner, made):
    kind, name = owner["kind"], owner["metadata"]["name"]
    reference = {"apiVersion": "apps/v1", "kind": kind, "name": name, "controller": True}
    made["metadata"]["ownerReferences"] = [reference | {"uid": uid(kind, name)}]
    return made


def running_status(made):
    (container,) = made["spec"]["containers"]
    passed = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady")
    status = {
        "name": container["name"],
        "state": {"running": {"startedAt": BORN}},
        "ready": True,
        "started": True,
        "restartCount": 0,
        "image": container["image"],
        "imageID": f"{container['image']}@{_DIGEST}",
        "containerID": f"containerd://{_DIGEST[7:]}",
        "allocatedResources": container["resources"]["requests"],
        "resources": container["resources"],
    }
    return {
        "phase": "Running",
        "conditions": [_condition(type_, "True") for type_ in (*passed, "PodScheduled")],
        "hostIP": "10.1.0.1",
        "podIP": "10.2.0.1",
        "startTime": BORN,
        "containerStatuses": [status],
    }


def as_stored(made):
    """With the metadata that an API server adds, of which managedFields is the bulk."""
    metadata = made["metadata"]
    manager = {"manager": "benchmark", "operation": "Update", "time": BORN}
    added = {
        "uid": uid(made["kind"], metadata["name"]),
        "resourceVersion": "1",
        "creationTimestamp": BORN,
        "managedFields": [manager | {"fieldsType": "FieldsV1", "fieldsV1": _fields(made)}],
    }
    return made | {"metadata": added | metadata}


def _fields(value):
    if isinstance(value, dict):
        return {".": {}} | {f"f:{key}": _fields(child) for key, child in value.items()}
    if isinstance(value, list):
        return {f"k:{index}": _fields(child) for index, child in enumerate(value)}
    return {}


def _condition(type_, status, **fields):
    return {"type": type_, "status": status, "lastTransitionTime": BORN, **fields}
