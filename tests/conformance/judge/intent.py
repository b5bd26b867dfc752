"""What a workload's author meant, and how a cluster's objects depart from it."""

from kubernetes.utils import parse_quantity

from tests.support.builders import REQUIRED

_OPERATORS = {
    "In": lambda value, values: value in values,
    "NotIn": lambda value, values: value not in values,
    "Exists": lambda value, _: value is not None,
    "DoesNotExist": lambda value, _: value is None,
}


def template_of(workload):
    spec = workload["spec"]
    return spec.get("jobTemplate", workload)["spec"].get("template", workload)


def pod_spec_of(workload):
    return template_of(workload)["spec"]


def containers_of(spec):
    return [*spec.get("initContainers", ()), *spec["containers"]]


def requests_of(container):
    resources = container["resources"]
    return _amounts(resources.get("limits", {}) | resources.get("requests", {}))


def of_kind(kind, objects):
    return [made for made in objects if made["kind"] == kind]


def replicas_of(workload, cluster):
    if workload["kind"] == "DaemonSet":
        return len(admitting_nodes(pod_spec_of(workload), cluster))
    spec = workload["spec"].get("jobTemplate", workload)["spec"]
    return spec.get("replicas", spec.get("parallelism", 1))


def is_partitioned(workload):
    return "partition" in workload["spec"].get("updateStrategy", {}).get("rollingUpdate", ())


def is_updated_on_delete(workload):
    return workload["spec"].get("updateStrategy", {}).get("type") == "OnDelete"


def admitting_nodes(spec, cluster):
    """The names of the nodes that the pod selects, tolerates and finds its resources on."""
    selector, tolerations = spec.get("nodeSelector", {}), spec.get("tolerations", [])
    for runtime in of_kind("RuntimeClass", cluster):
        if runtime["metadata"]["name"] == spec.get("runtimeClassName") and "scheduling" in runtime:
            selector = selector | runtime["scheduling"]["nodeSelector"]
            tolerations = tolerations + runtime["scheduling"]["tolerations"]
    required = spec.get("affinity", {}).get("nodeAffinity", {}).get(REQUIRED, {})
    resources = {resource for one in containers_of(spec) for resource in requests_of(one)}
    return {
        node["metadata"]["name"]
        for node in of_kind("Node", cluster)
        if selector.items() <= node["metadata"]["labels"].items()
        and any(_selects(term, node) for term in required.get("nodeSelectorTerms", [{}]))
        and all(_tolerated(taint, tolerations) for taint in node["spec"].get("taints", ()))
        and resources <= node["status"]["allocatable"].keys()
    }


def departures(meant, actual, cluster):
    """The names of the ways in which two workloads, claims or limits differ in effect.

    Another spelling of the same thing is no departure: a selector may become an affinity, and a
    topology key another that groups the nodes alike.
    """
    wanted, found = _effects(meant, cluster), _effects(actual, cluster)
    return [aspect for aspect in wanted if not _includes(found[aspect], wanted[aspect], aspect)]


def pod_departures(meant, pod, cluster):
    """Like departures, for one of the workload's pods, to which controllers add rules."""
    wanted, found = _pod_effects(pod_spec_of(meant), cluster), _pod_effects(pod["spec"], cluster)
    found["claims"] &= wanted["claims"]  # A StatefulSet adds each member's own.
    if pod["spec"]["nodeName"] in wanted["nodes"]:
        found["nodes"], found["tolerations"] = wanted["nodes"], wanted["tolerations"]
    return [aspect for aspect in wanted if found[aspect] != wanted[aspect]]


def _effects(made, cluster):
    spec = made["spec"]
    match made["kind"]:
        case "ResourceQuota":
            return {"what it limits": set(spec["hard"])}
        case "LimitRange":
            return {"what it limits": [set(limit.get("max", ())) for limit in spec["limits"]]}
        case "PersistentVolumeClaim":
            return {"storage": _storage(spec)}
    strategy = spec.get("strategy") or spec.get("updateStrategy") or {}
    return _pod_effects(pod_spec_of(made), cluster) | {
        "replicas": replicas_of(made, cluster),
        "storage": [_storage(one["spec"]) for one in spec.get("volumeClaimTemplates", ())],
        "strategy": _with_default_strategy(made["kind"], strategy),
        "settings": {
            key: spec[key]
            for key in ("podManagementPolicy", "persistentVolumeClaimRetentionPolicy", "schedule")
            if key in spec
        },
        "paused": bool(spec.get("paused") or spec.get("suspend")),
    }


def _includes(found, wanted, aspect):
    # The API server fills in the settings that a manifest leaves out.
    return wanted.items() <= found.items() if aspect == "settings" else found == wanted


def _with_default_strategy(kind, strategy):
    defaults = {
        "Deployment": {"maxSurge": "25%", "maxUnavailable": "25%"},
        "DaemonSet": {"maxSurge": 0, "maxUnavailable": 1},
        "StatefulSet": {"partition": 0, "maxUnavailable": 1},
    }
    type_ = strategy.get("type", "RollingUpdate")
    return type_, defaults.get(kind, {}) | strategy.get("rollingUpdate", {})


def _pod_effects(spec, cluster):
    def rule(term):
        groups = {}
        for node in of_kind("Node", cluster):
            domain = node["metadata"]["labels"].get(term["topologyKey"])
            groups.setdefault(domain, set()).add(node["metadata"]["name"])
        groups.pop(None, None)
        return term | {"topologyKey": set(map(frozenset, groups.values())), "namespaces": None}

    affinity, containers = spec.get("affinity", {}), containers_of(spec)
    return {
        "nodes": admitting_nodes(spec, cluster),
        "tolerations": all(one.get("key") for one in spec.get("tolerations", ())),
        "requests": {one["name"]: requests_of(one) for one in containers},
        "limits": {one["name"]: _amounts(one["resources"].get("limits", {})) for one in containers},
        "mounts": [
            mount
            for one in containers
            for mount in one.get("volumeMounts", ())
            if not mount["name"].startswith("kube-api-access")
        ],
        "claims": {
            volume["persistentVolumeClaim"]["claimName"]
            for volume in spec.get("volumes", ())
            if "persistentVolumeClaim" in volume
        },
        **{
            side: [*map(rule, affinity.get(side, {}).get(REQUIRED, ()))]
            for side in ("podAffinity", "podAntiAffinity")
        },
        "spread": [*map(rule, spec.get("topologySpreadConstraints", ()))],
        "priorityClassName": spec.get("priorityClassName"),
        "runtimeClassName": spec.get("runtimeClassName"),
        "schedulerName": spec.get("schedulerName", "default-scheduler"),
        "serviceAccountName": spec.get("serviceAccountName", "default"),
    }


def _storage(spec):
    size = _amounts(spec["resources"]["requests"])
    return spec.get("storageClassName"), spec["accessModes"], size


def _amounts(quantities):
    return {resource: parse_quantity(quantity) for resource, quantity in quantities.items()}


def _selects(term, node):
    facts = node["metadata"]["labels"] | {"metadata.name": node["metadata"]["name"]}
    return all(
        _OPERATORS[rule["operator"]](facts.get(rule["key"]), rule.get("values"))
        for rule in (*term.get("matchExpressions", ()), *term.get("matchFields", ()))
    )


def _tolerated(taint, tolerations):
    return any(
        one.get("key", taint["key"]) == taint["key"]
        and one.get("effect", taint["effect"]) == taint["effect"]
        and (one.get("operator") == "Exists" or one.get("value", "") == taint.get("value", ""))
        for one in tolerations
    )
