"""Brings cases about on a real control plane, all at once, and watches their workloads."""

import time
from copy import deepcopy

from tests.conformance.judge.intent import is_updated_on_delete, of_kind, replicas_of, template_of
from tests.conformance.steady_state import provision_volumes, runs, verdict_on

POLL = 0.25  # A poll lists every pod, which at a faster rate would starve the controllers.
_CONTROLLERS = ("Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet")
_WATCHED = (*_CONTROLLERS, "Job", "CronJob", "Pod", "PersistentVolumeClaim")
_LIMITS = ("ResourceQuota", "LimitRange")


class NotStagedError(Exception):
    def __init__(self, message, cases):
        super().__init__(message)
        self.cases = cases


def stage(cluster, cases):
    """The cases must be of one cluster. Returns once every workload is stuck."""
    cluster.reset()
    cluster.create(*cases[0].cluster)
    around = [made for case in cases for made in _first_surroundings(case)]
    cluster.create(*(made for made in around if made["kind"] != "Deployment"))
    _wait_for_quotas(cluster)
    cluster.create(*of_kind("Deployment", around))
    _wait_for_each(cluster, cases, _neighbours_run, "its neighbours do not run")
    rollouts = [case for case in cases if case.previous]
    cluster.create(*(case.previous for case in rollouts))
    _wait_for_each(cluster, rollouts, all_replicas_run, "the healthy revision does not run")
    healthy_at = int(time.time())  # Timestamps have whole seconds, and the slip must come later.
    cluster.wait_for(lambda: int(time.time()) > healthy_at)
    for case in cases:
        for made in case.broken_surroundings:
            if made["kind"] in _LIMITS and case.has_slip_in(made):
                _update(cluster, made)
    _wait_for_quotas(cluster)
    for case in cases:
        (_roll_out if case.previous else _create)(cluster, case)
    _wait_for_each(cluster, cases, _is_stuck, "it is not stuck")


def observe(cluster):
    """Workloads, pods, claims, limits and refusals to create a pod, by namespace."""
    provision_volumes(cluster)
    found = [made for kind in (*_WATCHED, *_LIMITS) for made in cluster.list(kind)]
    found += cluster.list("Event", fieldSelector="reason=FailedCreate")
    by_namespace = {}
    for made in found:
        by_namespace.setdefault(made["metadata"]["namespace"], []).append(made)
    return by_namespace


def versions(objects):
    """What differs whenever a workload has made progress."""
    return {
        (made["metadata"]["uid"], made["metadata"].get("generation"))
        if made["kind"] in {*_CONTROLLERS, "Job"}
        else made["metadata"]["resourceVersion"]
        for made in objects
        if made["kind"] != "Event"
    }


def retry_refused(cluster, objects):
    """A controller whose pods were refused backs off for minutes, unless its object changes."""
    for made in objects:
        if made["kind"] in {*_CONTROLLERS, "Job"} - {"Deployment"}:
            metadata = made["metadata"]
            path = cluster.path(made["kind"], metadata["name"], metadata["namespace"])
            touched = {"metadata": {"annotations": {"test.pending-bot/retry": str(time.time())}}}
            cluster.request("PATCH", path, touched, tolerate={404})


def belongs_to(case, made):
    """Whether it is the case's workload, or a pod, revision or run of it."""
    if made["kind"] in {"Pod", "Job", "CronJob", *_CONTROLLERS}:
        made = template_of(made)
    elif made["kind"] != "ControllerRevision":
        return False
    return made["metadata"].get("labels", {}).get("app") == case.name


def own(case, kind, objects):
    return [made for made in of_kind(kind, objects) if belongs_to(case, made)]


def all_replicas_run(case, objects):
    pods = own(case, "Pod", objects)
    return len(pods) == replicas_of(case.meant, case.cluster) and is_at_rest(case, objects)


def is_at_rest(case, objects):
    """Whether its controllers have seen their specs, and all the pods that it has run."""
    pods = own(case, "Pod", objects)
    return bool(pods) and all(map(runs, pods)) and _is_observed(objects)


def _first_surroundings(case):
    """A limit is lowered once its pods run, and anything else is wrong from the start."""
    pairs = zip(case.surroundings, case.broken_surroundings, strict=True)
    return [healthy if healthy["kind"] in _LIMITS else broken for healthy, broken in pairs]


def _create(cluster, case):
    [made] = cluster.create(case.broken)
    owner = {key: made[key] for key in ("apiVersion", "kind")}
    owner |= {key: made["metadata"][key] for key in ("name", "uid")}
    owned = deepcopy(case.owned)
    if case.kind == "CronJob":  # Its controller would wait for the next whole minute at least.
        metadata = {"name": f"{case.name}-29000000", "namespace": case.namespace}
        run = made["spec"]["jobTemplate"] | {"apiVersion": "batch/v1", "kind": "Job"}
        owned.append(run | {"metadata": metadata})
        owner["controller"] = True
    for one in owned:
        one["metadata"]["ownerReferences"] = [owner]
    cluster.create(*owned)


def _roll_out(cluster, case):
    changed = _update(cluster, case.broken)
    if is_updated_on_delete(case.broken):
        generation = changed["metadata"]["generation"]
        address = case.kind, case.name, case.namespace
        cluster.wait_for(
            lambda: cluster.get(*address)["status"]["observedGeneration"] >= generation
        )
        last = cluster.list("Pod", case.namespace, labelSelector=f"app={case.name}")[-1]
        cluster.delete("Pod", last["metadata"]["name"], case.namespace)


def _update(cluster, made):
    path = cluster.path(made["kind"], made["metadata"]["name"], made["metadata"]["namespace"])

    def replace():
        current = cluster.request("GET", path)
        return cluster.request("PUT", path, current | {"spec": made["spec"]}, tolerate={409})

    return cluster.wait_for(replace)


def _wait_for_quotas(cluster):
    def is_counted(quota):
        return "used" in quota["status"] and quota["status"]["hard"] == quota["spec"]["hard"]

    cluster.wait_for(lambda: all(map(is_counted, cluster.list("ResourceQuota"))))


def _wait_for_each(cluster, cases, holds, otherwise):
    """Waits until it holds for every case, and nothing has changed since the poll before."""
    last, waiting = {}, []

    def all_hold():
        found = observe(cluster)
        now = {case.seed: versions(found[case.namespace]) for case in cases}
        waiting[:] = [
            case
            for case in cases
            if now[case.seed] != last.get(case.seed) or not holds(case, found[case.namespace])
        ]
        last.update(now)
        return not waiting

    try:
        cluster.wait_for(all_hold, 30, POLL)
    except TimeoutError:
        raise NotStagedError(otherwise, waiting) from None


def _neighbours_run(case, objects):
    pods = of_kind("Pod", objects)
    return bool(pods) and all(map(runs, pods))


def _is_observed(objects):
    return all(
        made["status"].get("observedGeneration") == made["metadata"]["generation"]
        for made in objects
        if made["kind"] in _CONTROLLERS
    )


def _is_stuck(case, objects):
    def waits(pod):
        return verdict_on(pod) or pod["spec"]["schedulerName"] != "default-scheduler"

    pods = own(case, "Pod", objects)
    refusals = [
        event
        for event in of_kind("Event", objects)
        if event["involvedObject"]["name"].startswith(case.name) and "forbidden" in event["message"]
    ]
    # A DaemonSet that cannot create a pod never reports the generation that it has seen.
    is_seen = _is_observed(objects) or refusals
    return (
        is_seen and all(runs(p) or waits(p) for p in pods) and (refusals or any(map(waits, pods)))
    )
