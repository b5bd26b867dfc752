"""Healthy clusters after one known change, recorded from real control planes and controllers.

What each answer must hold is model-labelled.
"""

from pathlib import Path

import pytest

from bot.cluster.files import read_files
from bot.diagnosis import diagnose
from tests.support.stuck import marked, outline

INCIDENTS = Path(__file__).parent / "incidents"
GPU = "nvidia.com/gpu"
# The names and amounts in the explanation, what changed, and the first fix.
EXPECTED = {
    "autoscaler-at-its-maximum": ([], ["scale-up"], ("raise-limit", "general-a")),
    "daemonset-needs-priority": (["n2", "other/batch"], [], ("set-priority", "daemons")),
    "gpu-plugin-kept-off-by-taint": (
        ["gpu-1", GPU],
        [],
        ("tolerate", "other/nvidia-device-plugin", "dedicated=gpu"),
    ),
    "gpus-held": (["other/notebook", "3", GPU], ["scale-up"], ("add-nodes", "gpu")),
    "karpenter-at-its-limit": (["6", "8"], [], ("raise-limit", "general", "10", "cpu")),
    "karpenter-capacity-type": (
        ["karpenter.sh/capacity-type=spot"],
        [],
        ("change-pool", "general", "karpenter.sh/capacity-type=on-demand"),
    ),
    "karpenter-empty-pool-taint": (["batch"], [], ("tolerate", "workload=batch")),
    "karpenter-node-class-missing": (
        ["defualt"],
        [],
        ("correct-spec", "nodeClassRef", "general", "defualt"),
    ),
    "karpenter-startup-taint": (
        ["example.com/agent-pending"],
        [],
        ("wait", "example.com/agent-pending"),
    ),
    "kueue-larger-than-the-queue": (
        ["research", "12", "8"],
        [],
        ("raise-quota", "cpu", "research", "standard", "12"),
    ),
    "kueue-queue-misspelled": (
        ["job", "jobs"],
        [],
        ("correct-spec", "kueue.x-k8s.io/queue-name", "jobs"),
    ),
    "kueue-quota-held": (["research", "4", "2", "other/sweep"], [], ("wait",)),
    "local-volume-host-renamed": (["data", "host-old"], [], ("repair-node", "host-old")),
    "memory-limit-in-millibytes": (["memory: 400m"], [], ("correct-spec", "memory", "400Mi")),
    "no-default-storage-class": (["data", "gp2"], [], ("correct-spec", "data", "gp2")),
    "only-replica-cannot-surge": (["other/reindex"], ["rollout"], ("add-nodes", "general")),
    "preempted": (["other/reindex"], ["preemption", "neighbour"], ("add-nodes", "general")),
    "quota-reached": (["team"], ["scale-up"], ("raise-quota", "team", "3500m", "requests.cpu")),
    "rollout-multi-attach": (["data"], ["rollout"], ("unblock-rollout", "Recreate")),
    "rollout-raises-memory": (["1536Mi", "48Gi"], ["rollout"], ("roll-back",)),
    "startup-taint-left-on": (
        ["node.cilium.io/agent-not-ready=true"],
        [],
        ("repair-node", "other/cilium-srrb2"),
    ),
    "webhook-blocks-its-own-pods": (
        ["inject.example.com"],
        [],
        ("exempt-from-webhook", "shop", "inject.example.com", "namespaceSelector"),
    ),
    "zone-lost-under-spread": (["general-a"], ["zone-lost"], ("repair-node", "general-a")),
}


@pytest.mark.parametrize("name", EXPECTED)
def test_the_answer_has_the_cause_the_change_and_the_first_step(name):
    named, changed, first_fix = EXPECTED[name]
    recorded = read_files([str(INCIDENTS / f"{name}.json")])
    [issue] = diagnose(recorded, recorded.taken_at)

    assert set(named) <= set(marked(issue.explanation))
    assert [change.kind for change in issue.changed] == changed
    assert outline(next(issue.fixes())) == first_fix
