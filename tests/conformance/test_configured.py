"""Rules that live in the control plane's own configuration."""

import pytest

from bot.diagnosis import Cause, Policy
from bot.diagnosis.text import plain
from bot.fit.node_label import LabelRule
from tests.conformance import settling
from tests.conformance.hearing import hear, issues_in, read, stage
from tests.support.builders import REQUIRED, deployment, expression, node, node_affinity, pod
from tests.support.control_plane import ControlPlane

PRESSURE = "node.kubernetes.io/memory-pressure"


@pytest.fixture(scope="module")
def configured(kubernetes_binaries):
    added = node_affinity([expression("certified", "Exists")])["nodeAffinity"][REQUIRED]
    plugin = {"name": "NodeAffinity", "args": {"addedAffinity": {REQUIRED: added}}}
    profiles = [{"schedulerName": "default-scheduler", "pluginConfig": [plugin]}]
    with ControlPlane(
        scheduler_config={"profiles": profiles}, admission_plugins=["PodTolerationRestriction"]
    ) as started:
        yield started


@pytest.fixture
def cluster(configured):
    configured.reset()
    return configured


def test_a_pod_is_judged_by_the_tolerations_that_admission_gave_it(cluster):
    pressed = node(
        "n1", labels={"certified": ""}, taints=[PRESSURE], conditions={"MemoryPressure": "True"}
    )
    best_effort = pod("idle", labels={"app": "idle"}, cpu=None)

    findings = hear(cluster, [[pressed], [deployment(cpu=6), best_effort]])

    assert findings.faults == []
    assert (findings.comparisons, findings.reasons) == (2, {"cpu", "UntoleratedTaint"})
    assert "lower the cpu request" in findings.pasted


def test_added_affinity_is_the_schedulers_rule_and_is_named_once_the_bot_is_told(cluster):
    stage(cluster, [[node("n1")], [deployment(cpu=6)]])
    _, snapshot = settling.with_fresh_verdicts(cluster, lambda: read(cluster))
    told = Policy(scheduler_labels={"default-scheduler": LabelRule(present=("certified",))})

    [blind], [informed] = issues_in(snapshot), issues_in(snapshot, told)

    assert blind.cause is informed.cause is Cause.SCHEDULER_RULE
    assert "the scheduler's own configuration" in plain(blind.explanation)
    assert "the label certified" in plain(informed.explanation)
    assert not any(fix.proven for issue in (blind, informed) for fix in issue.fixes())
