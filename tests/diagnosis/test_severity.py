import pytest

from bot.diagnosis import Severity
from tests.support.builders import deployment, manifest, node, owned, pod, refused, workload
from tests.support.stuck import REFUSAL, the_issue, with_pods

CRITICAL, WARNING, INFO = Severity


def service(replicas, serving, kind="Deployment", annotations=None, **spec):
    made = workload(kind, "web", replicas, cpu=9, **spec)
    made["metadata"]["annotations"] = annotations or {}
    return with_pods(made, on=["n1"] * serving)


def rollout(replicas, old, ready=0, **fields):
    new = owned(manifest("ReplicaSet", "web-new", spec={"replicas": 1}), "Deployment", "web")
    surge = refused(owned(pod("web-new-0", cpu=99), "ReplicaSet", "web-new"), REFUSAL)
    _, *serving = with_pods(deployment("web", old), on=["n1"] * old)
    done = [owned(pod(f"web-new-r{n}", on="n1"), "ReplicaSet", "web-new") for n in range(ready)]
    return [deployment("web", replicas, **fields), *serving, *done, new, surge]


def beside_stable(name, selector):
    stable = pod("stable", on="n1", labels={"app": "web", "tier": "front"})
    stuck = with_pods(deployment(name, cpu=9, labels={"tier": "front"}))
    return [stable, manifest("Service", "web", spec={"selector": selector}), *stuck]


def budget(least):
    spec = {"minAvailable": least, "selector": {"matchLabels": {"app": "web"}}}
    return manifest("PodDisruptionBudget", "web", spec=spec)


def limits(**ends):
    return {f"pending-bot/{end}-severity": value for end, value in ends.items()}


def namespace(**ends):
    return manifest("Namespace", "shop", annotations=limits(**ends))


def lone(name="web-0", **ends):
    return refused(pod(name, cpu=99, labels={"app": "web"}, annotations=limits(**ends)), REFUSAL)


def under_operator(**ends):
    """A StatefulSet whose owner is a custom resource."""
    return owned(manifest("StatefulSet", "web", annotations=limits(**ends)), "Kafka", "events")


CASES = {
    "nothing runs": (service(3, 0), CRITICAL, "0 of 3 serving"),
    "running short": (service(3, 2), WARNING, "2 of 3 serving"),
    "within its budget": ([*service(3, 2), budget(2)], WARNING, "2 of 3 serving"),
    "below its budget": (
        [*service(3, 1), budget(2)],
        CRITICAL,
        "1 of 3 serving, below its disruption budget",
    ),
    "a stalled rollout": (rollout(3, 3), INFO, "old version still serving"),
    "one that stopped a few": (rollout(8, 6), INFO, "old version still serving (6 of 8)"),
    "one that lost more": (rollout(8, 2), WARNING, "2 of 8 serving"),
    "one that stopped most": (
        rollout(8, 1, extra={"strategy": {"rollingUpdate": {"maxUnavailable": "100%"}}}),
        WARNING,
        "1 of 8 serving",
    ),
    "one that is mostly done": (rollout(4, 1, ready=3), INFO, "4 of 4 serving, 3 of them new"),
    "a canary": (
        beside_stable("web-canary", {"tier": "front"}),
        INFO,
        "a canary, the stable version still serving",
    ),
    "a canary with a Service of its own": (
        beside_stable("web-canary", {"app": "web-canary"}),
        CRITICAL,
        "0 of 1 serving",
    ),
    "no canary, behind a wide selector": (
        beside_stable("worker", {"tier": "front"}),
        CRITICAL,
        "0 of 1 serving",
    ),
    "no twin behind the canary's Service": (
        beside_stable("billing-canary", {"tier": "front"}),
        CRITICAL,
        "0 of 1 serving",
    ),
    "a Job": (service(2, 0, "Job"), INFO, "2 pods"),
    "a CI runner": ([refused(pod("run", cpu=99, restartPolicy="Never"), REFUSAL)], INFO, "1 pod"),
    "a bare pod": ([refused(pod("debug", cpu=99), REFUSAL)], WARNING, "1 pod"),
    "gated": (service(1, 0, schedulingGates=[{"name": "wait"}]), INFO, "0 of 1 serving"),
    "capped": ([*service(1, 0), namespace(max=" Warning")], WARNING, "0 of 1 serving"),
    "raised": ([*service(1, 0, "Job"), namespace(min="warning")], WARNING, "1 pod"),
    "a slip": ([*service(1, 0), namespace(max="low")], CRITICAL, "0 of 1 serving"),
    "the workload has the last word": (
        [
            *service(2, 1, annotations={"pending-bot/min-severity": "critical"}),
            namespace(max="info"),
        ],
        CRITICAL,
        "1 of 2 serving",
    ),
    "a bare pod, raised": ([lone(min="critical"), namespace(max="info")], CRITICAL, "1 pod"),
    "a bare pod, capped": ([lone(max="info")], INFO, "1 pod"),
    "one capped pod hides no other": ([lone(max="info"), lone("web-1")], WARNING, "2 pods"),
    "a custom resource's pod": (
        [owned(lone(max="warning"), "Kafka", "events")],
        WARNING,
        "0 of 1 serving",
    ),
    "the highest readable owner outranks the pod": (
        [under_operator(max="info"), owned(lone(min="critical"), "StatefulSet", "web")],
        INFO,
        "0 of 1 serving",
    ),
    "a Job whose CronJob cannot be read": (
        [
            owned(manifest("Job", "run", annotations=limits(min="warning")), "CronJob", "nightly"),
            owned(lone(), "Job", "run"),
        ],
        WARNING,
        "1 pod",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_severity_and_impact(case):
    manifests, *expected = CASES[case]
    issue = the_issue(node("n1"), manifests)
    assert [issue.level, issue.impact] == expected
