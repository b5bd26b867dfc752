import pytest

from bot.parser import Obstacle, ReasonClass, Refusal, ScaleUp, ScaleUpOutcome, parse_scale_up


@pytest.mark.parametrize(
    ("message", "autoscaler", "targets"),
    [
        (
            "pod triggered scale-up: [{https://example.com/groups/a 1->2 (max: 4)} {b 0->1 (max: 2)}]",  # noqa: E501
            "Cluster Autoscaler",
            ("a", "b"),
        ),
        ("Pod should schedule on: nodeclaim/a, node/b.c", "Karpenter", ("nodeclaim/a", "node/b.c")),
    ],
)
def test_node_is_coming(message, autoscaler, targets):
    assert parse_scale_up(message) == ScaleUp(autoscaler, ScaleUpOutcome.COMING, targets)


def test_refused_groups():
    scale_up = parse_scale_up(
        "pod didn't trigger scale-up (it wouldn't fit if a new node is added): 1 Insufficient cpu, "
        "2 max cluster cpu, memory limit reached, 3 max node group size reached, "
        "4 in backoff after failed scale-up, 5 not ready for scale-up, 6 new words"
    )

    assert scale_up.outcome is ScaleUpOutcome.REFUSED
    assert scale_up.refusals[0].reason.resource == "cpu"
    assert [(refusal.groups, refusal.obstacle) for refusal in scale_up.refusals] == [
        (1, Obstacle.WOULD_NOT_FIT),
        (2, Obstacle.CLUSTER_LIMIT),
        (3, Obstacle.AT_MAXIMUM),
        (4, Obstacle.BACKOFF),
        (5, Obstacle.NOT_READY),
        (6, Obstacle.OTHER),
    ]


def test_refusal_without_a_list():
    expected = ScaleUp("Cluster Autoscaler", ScaleUpOutcome.REFUSED)
    assert parse_scale_up("pod didn't trigger scale-up:") == expected


def test_cloud_failure():
    scale_up = parse_scale_up(
        "Node scale up in zones eu-a associated with this pod failed: GCE out of resources. "
        "Pod is at risk of not being scheduled."
    )
    assert scale_up.outcome is ScaleUpOutcome.FAILED
    assert scale_up.refusals == (Refusal(Obstacle.CLOUD, "GCE out of resources"),)


@pytest.mark.parametrize(
    ("cause", "obstacle", "pool"),
    [
        ('all available instance types exceed limits for nodepool: "a"', Obstacle.POOL_LIMIT, "a"),
        ("node limits have been exhausted for nodepool (NodePool=a)", Obstacle.POOL_LIMIT, "a"),
        ('incompatible with provisioner "a", no instance type', Obstacle.NO_INSTANCE_TYPE, "a"),
        ('incompatible requirements, label "x" is unknown', Obstacle.REQUIREMENTS, None),
        ("key arch, arch In [arm64] not in arch In [amd64]", Obstacle.REQUIREMENTS, None),
        ("unsatisfiable topology constraint for pod affinity, key=zone", Obstacle.TOPOLOGY, None),
        ("new words", Obstacle.OTHER, None),
    ],
)
def test_refused_pool(cause, obstacle, pool):
    assert parse_scale_up(f"Failed to schedule pod, {cause}") == ScaleUp(
        "Karpenter", ScaleUpOutcome.REFUSED, refusals=(Refusal(obstacle, cause, pool=pool),)
    )


def test_pool_taints():
    refusals = parse_scale_up(
        'Failed to schedule pod, incompatible with nodepool "gpu", daemonset overhead={"pods":"2"},'
        " did not tolerate a.io/team=ml:NoSchedule; did not tolerate taint (taint=spot:NoExecute)"
    ).refusals

    assert {(r.obstacle, r.pool, r.reason.kind) for r in refusals} == {
        (Obstacle.TAINT, "gpu", ReasonClass.UNTOLERATED_TAINT)
    }
    taints = [(r.reason.taint_key, r.reason.taint_value) for r in refusals]
    assert taints == [("a.io/team", "ml"), ("spot", None)]


@pytest.mark.parametrize("message", ["", "0/1 nodes are available: 1 Insufficient cpu."])
def test_other_text_is_no_scale_up(message):
    assert parse_scale_up(message) is None
