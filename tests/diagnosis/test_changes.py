"""What changed. That undoing it works is for the planted incidents to show."""

from copy import deepcopy
from datetime import timedelta

import pytest

from bot.diagnosis import Audience, ChangeKind, FixKind, Tier
from bot.diagnosis.text import plain
from tests.diagnosis.examples import N1, sick, waiting
from tests.support.builders import (
    NOW,
    ZONE,
    ago,
    apart_from,
    claim,
    container,
    deployment,
    event,
    manifest,
    node,
    pod,
    spread,
    volume,
    workload,
)
from tests.support.rollouts import established, rolled
from tests.support.stuck import marked, outlines, the_issue

POOL = node("n1", labels={"pool": "web", ZONE: "a"})
TOLERATION = {"key": "team", "operator": "Exists"}


def changes(issue):
    return [(change.kind, *marked(change.text)) for change in issue.changed]


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
@pytest.mark.parametrize(
    ("host", "old", "new", "named"),
    [
        (N1, {"memory": "768Mi"}, {"memory": "48Gi", "cpu": "200m"}, ["memory", "768Mi", "48Gi"]),
        (N1, {}, {"devices": {"nvidia.com/gpu": "1"}}, ["1", "nvidia.com/gpu"]),
        (
            POOL,
            {"nodeSelector": {"pool": "web"}},
            {"nodeSelector": {"pool": "db"}},
            ["pool=web", "pool=db"],
        ),
        (node("n1", taints=["team"]), {"tolerations": [TOLERATION]}, {}, ["team"]),
        (N1, {}, {"topologySpreadConstraints": [spread()]}, [ZONE]),
        (N1, {}, {"claims": ["uploads"]}, ["uploads"]),
    ],
)
def test_a_rollout_that_caused_it_is_named_and_rolled_back(kind, host, old, new, named):
    issue = the_issue(host, rolled(old, new, kind))
    fix = next(issue.fixes())

    assert changes(issue) == [(ChangeKind.ROLLOUT, *named)]
    assert (fix.kinds, fix.tier, fix.proven) == ((FixKind.ROLL_BACK,), Tier.RESTORE, True)
    assert plain(fix.commands[0]).endswith(f"undo {kind.lower()}/web --to-revision=1")


def test_a_rollout_that_only_lacks_room_to_surge_needs_room():
    issue = the_issue(N1, rolled({"cpu": "2900m"}, {"cpu": 3}))

    assert [fix.tier for fix in issue.fixes()][:2] == [Tier.MAKE_ROOM, Tier.CONCEDE]


def test_a_rollout_that_has_ended_is_not_blamed():
    objects = rolled({"cpu": 1}, {"cpu": 8}, on=(), replicas=1)
    done = {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"}
    assert changes(the_issue(N1, objects))

    objects[0]["status"] = {"conditions": [done]}
    assert changes(the_issue(N1, objects)) == []


def test_without_revisions_to_read_the_old_pods_show_the_change():
    issue = the_issue(
        N1, rolled({"cpu": 1}, {"cpu": 8}, "StatefulSet"), unreadable=["ControllerRevision"]
    )
    fix = next(issue.fixes())

    assert changes(issue) == [(ChangeKind.ROLLOUT, "cpu", "1", "8")]
    assert (fix.kinds, fix.proven) == ((FixKind.ROLL_BACK,), False)


def test_an_image_is_named_and_env_and_args_never_are():
    secret = {"env": [{"name": "KEY", "value": "hunter2"}], "args": ["hunter2"]}
    objects = rolled({}, {"containers": [container(cpu="100m", **secret) | {"image": "app:2"}]})
    objects[-1]["spec"]["nodeName"] = "n1"
    objects[-1]["status"] = {
        "containerStatuses": [{"name": "app", "state": waiting("ErrImagePull")}]
    }
    issue = the_issue(N1, objects)

    assert changes(issue) == [(ChangeKind.ROLLOUT, "registry.example/app:1", "app:2")]
    assert outlines(issue)[0] == ("roll-back",)
    assert "hunter2" not in repr([issue, *issue.fixes()])


@pytest.mark.parametrize(
    ("metadata", "way"),
    [
        ({"annotations": {"meta.helm.sh/release-name": "shop"}}, "helm -n shop history shop"),
        ({"labels": {"kustomize.toolkit.fluxcd.io/name": "shop"}}, "suspend kustomization shop"),
        ({"labels": {"helm.toolkit.fluxcd.io/name": "shop"}}, "suspend helmrelease shop"),
        ({"labels": {"argocd.argoproj.io/instance": "shop"}}, "Git"),
        ({"labels": {"argocd.argoproj.io/instance": "apps_shop"}}, "argocd app set apps/shop"),
    ],
)
def test_a_managed_workload_is_rolled_back_where_it_is_managed(metadata, way):
    objects = rolled({}, {"cpu": 8})
    objects[0]["metadata"] |= metadata

    assert way in plain(next(the_issue(N1, objects).fixes()).source_note)


def test_a_statefulsets_pod_that_outlives_a_mended_template_is_deleted():
    objects = rolled({"cpu": 1}, {"cpu": 8}, "StatefulSet")
    objects[0]["spec"]["template"] = objects[1]["data"]["spec"]["template"]
    objects[0]["status"]["updateRevision"] = "web-r1"

    assert outlines(the_issue(N1, objects)) == [("delete-stale-pod", "web-1")]


@pytest.mark.parametrize(
    ("words", "expected"),
    [("from 1 to 2", True), ("to 2 from 1", True), ("from 0 to 2", False), ("to 2", False)],
)
def test_a_scale_up_is_told_from_a_first_deployment(words, expected):
    objects = established(deployment(replicas=2, cpu=3), ["n1"])
    scaled = event(
        objects[0], "ScalingReplicaSet", f"Scaled up replica set web-abc {words}", ago(minutes=10)
    )

    assert changes(the_issue(N1, objects, scaled)) == [(ChangeKind.SCALE_UP,)] * expected


@pytest.mark.parametrize(("minutes", "expected"), [(10, True), (300, False)])
def test_an_hpa_is_named_if_it_scaled_when_the_pod_was_made(minutes, expected):
    autoscaler = manifest(
        "HorizontalPodAutoscaler",
        "web-cpu",
        spec={"scaleTargetRef": {"kind": "Deployment", "name": "web"}},
        status={"desiredReplicas": 2, "lastScaleTime": ago(minutes=minutes)},
    )
    issue = the_issue(N1, established(deployment(replicas=2, cpu=3), ["n1"]), autoscaler)

    assert changes(issue) == [(ChangeKind.SCALE_UP, "web-cpu")] * expected


def test_a_statefulsets_new_claim_shows_its_scale_up():
    templates = {"volumeClaimTemplates": [{"metadata": {"name": "data"}}]}
    claims = [claim("data-web-0"), claim("data-web-1")]
    for made, since in zip(claims, (ago(days=3), ago(minutes=10)), strict=True):
        made["metadata"]["creationTimestamp"] = since
    objects = established(workload("StatefulSet", replicas=2, cpu=3, extra=templates), ["n1"])

    assert changes(the_issue(N1, claims, objects)) == [(ChangeKind.SCALE_UP,)]


def test_a_preemptor_in_a_hidden_namespace_is_not_named():
    objects = established(workload("StatefulSet", cpu=3), [])
    preempted = event(objects[-1], "Preempted", "Preempted by pod 1 on node n1", ago(minutes=10))
    preempted["related"] = {"kind": "Pod", "namespace": "secret", "name": "vault"}
    issue = the_issue(N1, objects, preempted, pod("vault", "secret", on="n1", cpu=3))

    assert changes(issue) == [(ChangeKind.PREEMPTION, "secret/vault")]
    assert "vault" not in plain(Audience("shop".__eq__).text(issue.explanation))


def test_a_label_that_went_from_under_replicas_is_put_back():
    objects = established(deployment(replicas=2, nodeSelector={"pool": "web"}), ["n1"])
    renamed = node("n1", labels={"pool": "front"})
    issue = the_issue(renamed, objects)

    assert changes(issue) == [(ChangeKind.NODE_LABEL, "n1", "pool=web")]
    assert outlines(issue)[0] == ("restore-label", "pool=web", "n1")
    relying = pod("other", on="n1", nodeSelector={"pool": "front"})
    assert ("restore-label", "pool=web", "n1") not in outlines(the_issue(renamed, objects, relying))


def test_a_taint_that_came_under_replicas_is_taken_off_unless_it_reserves_the_node():
    objects = [node("n1", taints=["team=ml"]), established(deployment(replicas=2), ["n1"])]
    issue = the_issue(*objects)

    assert changes(issue) == [(ChangeKind.NODE_TAINT, "team=ml", "n1")]
    assert outlines(issue)[0] == ("remove-taint", "team=ml", "n1")
    owner = pod("trainer", on="n1", tolerations=[TOLERATION])
    assert outlines(the_issue(*objects, owner))[0] == ("add-nodes", "team=ml")


def closed(name, key, **fields):
    made = sick(name, key, **fields)
    made["spec"]["unschedulable"] = key == "unschedulable"
    return made


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (closed("n2", "unreachable", ready="Unknown"), ChangeKind.NODE_LOST),
        (closed("n2", "unschedulable"), ChangeKind.NODE_DRAINED),
        (node("n2", taints=["aws-node-termination-handler/spot-itn"]), ChangeKind.NODE_RECLAIMED),
        (
            event(node("n2"), "RemovingNode", "Removing Node n2", ago(minutes=11)),
            ChangeKind.NODE_DELETED,
        ),
        (
            event(node("n2"), "SpotInterrupted", "Spot interruption", ago(minutes=11)),
            ChangeKind.NODE_RECLAIMED,
        ),
        (event(node("n2"), "RemovingNode", "Removing Node n2", ago(minutes=50)), None),
    ],
)
def test_what_became_of_a_node_is_told(other, expected):
    issue = the_issue(
        N1, other, established(deployment(replicas=2, affinity=apart_from("web")), ["n1"])
    )

    assert changes(issue) == ([(expected, "n2")] if expected else [])
    assert ("n2" in marked(issue.explanation)) == bool(expected)


def test_the_revision_that_made_the_difference_is_named_and_not_a_later_one():
    objects = rolled({"memory": "1Gi"}, {"memory": "64Gi"})
    latest = next(made for made in objects if made["metadata"]["name"] == "web-r2")
    between = deepcopy(latest)
    between["metadata"] |= {"name": "web-between", "creationTimestamp": ago(hours=3)}
    latest["metadata"]["annotations"] = {"deployment.kubernetes.io/revision": "3"}
    issue = the_issue(N1, objects, between)

    assert issue.changed[0].at == NOW - timedelta(hours=3)


def test_a_paused_rollout_is_resumed_to_be_rolled_back():
    fix = next(the_issue(N1, rolled({}, {"cpu": 8}, extra={"paused": True})).fixes())

    assert [plain(line).split()[4] for line in fix.commands] == ["resume", "undo"]


def test_a_revision_with_two_faults_has_both_told():
    old, new = {"nodeSelector": {"pool": "web"}}, {"nodeSelector": {"pool": "wbe"}, "cpu": 8}
    [change] = the_issue(node("n1", labels={"pool": "web"}), rolled(old, new)).changed

    assert marked(change.text) == ["cpu", "100m", "8", "pool=web", "pool=wbe"]


def test_the_loss_of_a_volumes_zone_is_told():
    lost = [closed(name, "unreachable", ready="Unknown") for name in ("n2", "n3")]
    for host in lost:
        host["metadata"]["labels"][ZONE] = "c"
    storage = [volume("disk", zone="c"), claim("data", volume="disk")]
    issue = the_issue(
        node("n1", labels={ZONE: "a"}), lost, storage, established(deployment(claims=["data"]), [])
    )

    assert [change.kind for change in issue.changed] == [ChangeKind.ZONE_LOST]


def test_the_cordon_of_a_node_that_is_being_reclaimed_goes_unsaid():
    going = node("n1", taints=["aws-node-termination-handler/spot-itn"], cordoned=True)

    assert marked(the_issue(going, established(deployment(), [])).explanation) == [
        "n1",
        "aws-node-termination-handler/spot-itn",
    ]


@pytest.mark.parametrize(
    ("minutes", "restarts", "tier"),
    [(30, 0, Tier.DRASTIC), (1, 9, Tier.DRASTIC), (1, 0, Tier.RESTORE)],
)
def test_a_rollback_to_pods_that_were_failing_before_is_drastic(minutes, restarts, tier):
    objects = rolled({"memory": "1Gi"}, {"memory": "48Gi"})
    unready = {"type": "Ready", "status": "False", "lastTransitionTime": ago(minutes=minutes)}
    objects[2]["status"] |= {
        "conditions": [unready],
        "containerStatuses": [{"restartCount": restarts}],
    }
    tiers = {fix.kinds[0]: fix.tier for fix in the_issue(N1, objects).fixes()}

    assert tiers[FixKind.ROLL_BACK] is tier


def test_a_rollout_that_is_mostly_done_gets_room_before_a_rollback():
    objects = rolled({"cpu": "100m"}, {"cpu": "1500m"}, replicas=3)
    for number in range(2):
        done = deepcopy(objects[-1]) | {"status": objects[2]["status"]}
        done["metadata"]["name"], done["spec"]["nodeName"] = f"new-{number}", "n1"
        objects.append(done)

    assert outlines(the_issue(N1, objects))[0][0] == "add-nodes"


@pytest.mark.parametrize(("minutes", "first"), [(11, "remove-taint"), (600, "add-nodes")])
def test_a_taint_that_has_just_evicted_a_replica_is_the_change(minutes, first):
    emptied = node("n2", taints=["maintenance:NoExecute"])
    emptied["spec"]["taints"][0]["timeAdded"] = ago(minutes=minutes)
    issue = the_issue(N1, emptied, established(deployment("web", 2, cpu=3), ["n1"]))

    assert outlines(issue)[0][0] == first
    assert ((ChangeKind.NODE_TAINT, "maintenance", "n2") in changes(issue)) == (minutes == 11)
