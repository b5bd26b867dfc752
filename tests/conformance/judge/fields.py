"""The fields that name or size something, and whose wrong value keeps a pod from running."""

from dataclasses import dataclass

from tests.conformance.judge.intent import (
    containers_of,
    of_kind,
    pod_spec_of,
    replicas_of,
    requests_of,
)
from tests.support.builders import REQUIRED

# What a field holds. A label may have capitals and underscores, and an object's name may not.
LABEL, NAME, REQUEST, LIMIT, TOLERATIONS = "label", "name", "request", "limit", "tolerations"


@dataclass
class Field:
    role: str
    holds: str
    manifest: dict
    parents: list  # more than one where a request and its limit must agree
    key: str | int
    is_key: bool = False  # the key itself is the name, as in a nodeSelector
    needed: int = 0  # the least that a limit may be

    @property
    def value(self):
        return self.key if self.is_key else self.parents[0][self.key]

    def set(self, value):
        for parent in self.parents:
            if self.is_key:
                parent[value] = parent.pop(self.key)
            else:
                parent[self.key] = value


def fields_of(workload, surroundings, cluster, in_rollout):
    """A role's first word is its group, and one case breaks at most one field of a group."""
    kind, spec = workload["kind"], pod_spec_of(workload)

    def field(role, holds, parent, key, manifest=workload, **more):
        return Field(role, holds, manifest, [parent], key, **more)

    if kind != "DaemonSet":  # It makes no pod for a node that it does not select or tolerate.
        yield from _node_fields(field, spec)
    yield from _pod_fields(field, spec)
    for container in containers_of(spec):
        for resource in requests_of(container):
            parents = [side for side in container["resources"].values() if resource in side]
            yield Field(f"resources {resource}", REQUEST, workload, parents, resource)
            if "/" in resource:
                yield Field("resources name", LABEL, workload, parents, resource, is_key=True)
    # The API server refuses a bare pod that gets these wrong, so none is ever stuck.
    admitted = ("priorityClassName", "runtimeClassName", "serviceAccountName")
    for key in ("schedulerName", *(admitted if kind != "Pod" else ())):
        if key in spec:
            yield field(key, NAME, spec, key)
    claims = [volume["persistentVolumeClaim"] for volume in spec.get("volumes", ())]
    for claim in claims:
        yield field("claimName", NAME, claim, "claimName")
    if not in_rollout:  # A claim's class cannot be changed.
        for template in workload["spec"].get("volumeClaimTemplates", ()):
            yield field("storageClassName template", NAME, template["spec"], "storageClassName")
        for made in of_kind("PersistentVolumeClaim", surroundings):
            if {"claimName": made["metadata"]["name"]} in claims:
                yield field("storageClassName claim", NAME, made["spec"], "storageClassName", made)
    yield from _limit_fields(field, workload, surroundings, cluster)


def _node_fields(field, spec):
    for key in spec.get("nodeSelector", ()):
        yield field("nodeSelector key", LABEL, spec["nodeSelector"], key, is_key=True)
        yield field("nodeSelector value", LABEL, spec["nodeSelector"], key)
    required = spec.get("affinity", {}).get("nodeAffinity", {}).get(REQUIRED, {})
    for term in required.get("nodeSelectorTerms", ()):
        for rule in term["matchExpressions"]:
            yield field("nodeAffinity key", LABEL, rule, "key")
            yield field("nodeAffinity value", LABEL, rule["values"], 0)
    for toleration in spec.get("tolerations", ()):
        yield field("tolerations", TOLERATIONS, spec, "tolerations")
        for key in ("key", "value"):
            if key in toleration:
                yield field(f"tolerations {key}", LABEL, toleration, key)


def _pod_fields(field, spec):
    for term in spec.get("affinity", {}).get("podAffinity", {}).get(REQUIRED, ()):
        labels = term["labelSelector"]["matchLabels"]
        yield field("podAffinity topologyKey", LABEL, term, "topologyKey")
        yield field("podAffinity key", LABEL, labels, "app", is_key=True)
        yield field("podAffinity value", LABEL, labels, "app")
        if "namespaces" in term:
            yield field("podAffinity namespace", NAME, term["namespaces"], 0)
    for constraint in spec.get("topologySpreadConstraints", ()):
        yield field("spread topologyKey", LABEL, constraint, "topologyKey")


def _limit_fields(field, workload, surroundings, cluster):
    def total(resource):
        return sum(
            replicas_of(one, cluster) * requests_of(container).get(resource, 0)
            for one in (workload, *of_kind("Deployment", surroundings))
            for container in pod_spec_of(one)["containers"]
        )

    for quota in of_kind("ResourceQuota", surroundings):
        pods = replicas_of(workload, cluster) + len(of_kind("Deployment", surroundings))
        for key in quota["spec"]["hard"]:
            needed = pods if key == "pods" else total(key.removeprefix("requests."))
            yield field(f"quota {key}", LIMIT, quota["spec"]["hard"], key, quota, needed=needed)
    for made in of_kind("LimitRange", surroundings):
        needed = requests_of(pod_spec_of(workload)["containers"][0])["memory"]
        most = made["spec"]["limits"][0]["max"]
        yield field("limitRange max", LIMIT, most, "memory", made, needed=needed)
