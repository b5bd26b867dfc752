"""Which fixes are offered. That the proven ones work is for the conformance tests to show."""

import shlex

import pytest

from bot.diagnosis import Audience, FixKind, FixOwner, Policy, Tier
from bot.diagnosis.text import plain
from tests.diagnosis.examples import GPU, N1, evicted, sick, starting, web
from tests.support.builders import apart_from, deployment, manifest, node, owned, pod, workload
from tests.support.stuck import issues, marked, outlines, the_issue, with_pods

TAINTED = node("n1", taints=["team=ml"])


def best_change(*objects, **options):
    return next(fix for fix in the_issue(*objects, **options).fixes() if fix.changes)


def kinds(issue):
    return {kind for fix in issue.fixes() for kind in fix.kinds}


@pytest.mark.parametrize(
    "host",
    [
        sick("n1", "not-ready"),
        sick("n1", "memory-pressure"),
        node("n1", taints=["node-role.kubernetes.io/control-plane"]),
        node("n1", taints=["ToBeDeletedByClusterAutoscaler=1"]),
        node("n1", taints=["node.cluster.x-k8s.io/uninitialized"]),
        node("n1", taints=["node.cilium.io/agent-not-ready"]),
        node("n1", taints=["readiness.k8s.io/network"]),
        node("n1", taints=["NodeWithImpairedVolumes=true"]),
        node("n1", taints=["status-taint.cluster-autoscaler.kubernetes.io/broken"]),
        node("n1", taints=["ignore-taint.cluster-autoscaler.kubernetes.io/booting"]),
    ],
)
def test_lifecycle_and_control_plane_taints_are_never_tolerated(host):
    twin = host | {"metadata": node("n2")["metadata"]}
    [fix] = the_issue(host, twin, web()).fixes()

    assert (fix.proven, fix.owner) == (False, FixOwner.ADMIN)
    assert FixKind.TOLERATE not in fix.kinds


def test_a_device_is_never_given_up():
    busy = pod("busy", on="n1", devices=GPU)
    issue = the_issue(
        node("n1", offers={"nvidia.com/gpu": "2"}), busy, web(devices={"nvidia.com/gpu": "2"})
    )

    assert kinds(issue) == {FixKind.ADD_NODES, FixKind.FREE_HOLDER}


def test_a_reserved_pool_comes_after_room_on_the_usual_nodes():
    objects = [TAINTED, node("n2"), pod("busy", on="n2", cpu=3), web(cpu=2)]

    assert outlines(the_issue(*objects, policy=Policy(most_fixes=4))) == [
        ("add-nodes", "n2"),
        ("free-holder", "busy", "cpu"),
        ("lower-request", "cpu", "1"),
        ("tolerate", "team=ml"),
    ]


def test_new_nodes_carry_their_daemons():
    daemon = owned(pod("agent", on="n1", cpu=1), "DaemonSet", "agent")
    issue = the_issue(N1, daemon, pod("busy", on="n1", cpu=3), web(2, cpu=2))

    assert [len(change.new_nodes) for change in next(issue.fixes()).changes] == [2]


def test_no_replica_count_is_suggested_that_an_autoscaler_would_undo():
    objects = [N1, web(2, on=["n1"], affinity=apart_from("web"))]
    target = {"scaleTargetRef": {"kind": "Deployment", "name": "web"}}

    assert FixKind.FEWER_REPLICAS in kinds(the_issue(*objects))
    assert FixKind.FEWER_REPLICAS not in kinds(
        the_issue(*objects, manifest("HorizontalPodAutoscaler", "web", spec=target))
    )


def test_admins_can_turn_off_kinds_of_fix():
    policy = Policy(disabled_fixes=frozenset({FixKind.TOLERATE, FixKind.FORCE_DELETE}))

    assert kinds(the_issue(TAINTED, web(), policy=policy)) == set()
    assert kinds(the_issue(*evicted("StatefulSet", 1), policy=policy)) == {FixKind.REPAIR_NODE}


def test_admins_advice_replaces_the_toleration():
    issue = the_issue(TAINTED, web(), policy=Policy(taint_advice={"team": "ask #ml-platform"}))

    [fix] = issue.fixes()

    assert "ask #ml-platform" in plain(fix.summary)


@pytest.mark.parametrize(
    ("metadata", "manager"),
    [
        ({"annotations": {"meta.helm.sh/release-name": "shop"}}, "Helm"),
        (
            {"annotations": {"argocd.argoproj.io/tracking-id": "shop:apps/Deployment:shop/web"}},
            "Argo CD",
        ),
        ({"labels": {"kustomize.toolkit.fluxcd.io/name": "shop"}}, "Flux"),
    ],
)
def test_a_managed_workload_is_changed_in_its_source(metadata, manager):
    made = deployment(cpu=8)
    made["metadata"] |= metadata
    fix = best_change(N1, with_pods(made))
    containers = [{"name": "app", "resources": {"requests": {"cpu": "4"}}}]

    assert plain(fix.source_note).startswith(f"{manager} manages it (shop)")
    assert fix.source_change == {"spec": {"template": {"spec": {"containers": containers}}}}


def test_an_operators_workload_gets_yaml_and_no_commands():
    fix = best_change(TAINTED, with_pods(owned(workload("StatefulSet"), "Postgres", "main")))

    assert (fix.proven, fix.commands) == (False, ())
    assert "Postgres main owns these pods" in plain(fix.source_note)
    assert "tolerations" in fix.source_change["spec"]["template"]["spec"]


def test_hostile_text_stays_one_word_of_a_command():
    hostile = "x'; rm -rf ~; echo '$(id)"
    [line] = best_change(node("n1", taints=[f"team={hostile}"]), web()).commands
    *words, patch = shlex.split(plain(line))

    assert words == ["kubectl", "-n", "shop", "patch", "deployment", "web", "-p"]
    assert hostile in patch


def test_a_reader_is_not_told_of_other_namespaces_pods():
    issue = the_issue(N1, pod("vault", "secret", on="n1", host_port=80), web(host_port=80))
    shown = plain(Audience(may_see="shop".__eq__).text(issue.explanation))

    assert "secret/vault" in marked(issue.explanation)
    assert "vault" not in shown


def test_hidden_nodes_and_taints_leave_no_trace():
    said = "0/1 nodes are available: 1 node(s) had untolerated taint {team: ml}."
    issue = the_issue(node("n1", taints=["team=ml"], cordoned=True), web(said=said))
    audience = Audience(hide_nodes=True)
    fix = audience.fix(next(issue.fixes()))
    shown = plain(audience.text(issue.explanation + issue.scheduler_said) + fix.summary)

    assert fix.commands == ()
    assert [secret for secret in ("n1", "team", "ml") if secret in shown] == []


def test_a_pod_without_devices_is_not_led_to_the_pool_that_has_them():
    gpus = node("gpu", memory="64Gi", taints=["gpu"], offers=GPU)
    issue = the_issue(N1, gpus, web(memory="20Gi"))

    assert marked(issue.explanation) == ["n1", "20Gi", "memory", "16Gi"]
    assert outlines(issue)[:2] == [
        ("add-nodes", "20Gi", "memory"),
        ("lower-request", "memory", "16Gi"),
    ]


def test_a_linux_pod_is_not_sent_to_windows():
    windows = node("win", 16, labels={"kubernetes.io/os": "windows"}, taints=["os=windows"])

    assert FixKind.TOLERATE not in kinds(the_issue(N1, windows, web(cpu=8)))


def test_giving_up_a_pool_does_not_lead_into_a_reserved_one():
    small = node("n2", 1, labels={"pool": "a"})
    issue = the_issue(TAINTED, small, web(cpu=2, nodeSelector={"pool": "a"}))

    assert FixKind.TOLERATE not in kinds(issue)


def test_what_is_known_not_to_work_is_not_offered():
    pool = node("n1", taints=["gpu"], offers=GPU)

    assert outlines(the_issue(pool, web(devices={"nvidia.com/gpu": "8"}))) == [
        ("add-nodes", "8", "nvidia.com/gpu")
    ]


def test_a_statefulset_shrinks_last_and_with_a_warning():
    made = workload("StatefulSet", replicas=2, affinity=apart_from("web"))
    *_, last = the_issue(N1, with_pods(made, on=["n1"])).fixes()

    assert (last.kinds, last.tier) == ((FixKind.FEWER_REPLICAS,), Tier.DRASTIC)
    assert "quorum" in plain(last.risk)


def test_a_workload_too_big_to_try_gets_advice():
    objects = web(cpu=8)
    objects[0]["spec"]["replicas"] = 2**31 - 1

    assert not any(fix.proven for fix in the_issue(N1, objects).fixes())


@pytest.mark.parametrize(
    ("said", "secret"),
    [
        ('volume is attached to node "long-gone"', "long-gone"),
        ("dial n1.ec2.internal failed", "n1"),
        ("address is held by vault_secret", "vault"),
        ("GET /namespaces/secret/pods/vault failed", "vault"),
    ],
)
def test_quoted_events_hide_what_the_reader_may_not_see(said, secret):
    issue = the_issue(manifest("Namespace", "secret"), *starting(("FailedMount", said)))

    assert secret not in plain(Audience("shop".__eq__, hide_nodes=True).text(issue.explanation))


def test_without_nodes_to_read_a_device_is_still_not_given_up():
    said = "0/1 nodes are available: 1 Insufficient nvidia.com/gpu."
    issue = the_issue(web(said=said, devices=GPU), unreadable=["Node"])

    assert kinds(issue) == {FixKind.ADD_NODES}


def test_no_replica_count_is_suggested_when_autoscalers_cannot_be_read():
    objects = [N1, web(2, on=["n1"], affinity=apart_from("web"))]
    issue = the_issue(*objects, unreadable=["HorizontalPodAutoscaler"])

    assert FixKind.FEWER_REPLICAS not in kinds(issue)


def test_a_node_that_is_starting_is_worth_waiting_for():
    starting_up = node("n2", labels={"pool": "a"}, taints=["node.cilium.io/agent-not-ready"])
    issue = the_issue(N1, starting_up, web(nodeSelector={"pool": "a"}))

    assert outlines(issue)[0] == ("wait",)


@pytest.mark.parametrize(("pool", "lifted"), [("general", ["n1", "n2"]), ("gpu", ["n1"])])
def test_only_pods_that_could_use_a_cordoned_node_compete_for_it(pool, lifted):
    nodes = [node(name, labels={"pool": "general"}, cordoned=True) for name in ("n1", "n2")]
    rival = with_pods(deployment("rival", cpu=3, nodeSelector={"pool": pool}))
    [ours] = (issue for issue in issues(nodes, rival, web(cpu=3)) if issue.workload.name == "web")

    assert ("uncordon", *lifted) in outlines(ours)


@pytest.mark.parametrize(
    ("gpus", "expected"),
    [("4", {FixKind.ADD_NODES, FixKind.RELAX_RULE}), ("5", {FixKind.ADD_NODES})],
)
def test_a_fix_is_sought_as_long_as_some_node_has_enough_devices(gpus, expected):
    small = node("n1", labels={"pool": "small"}, offers={"nvidia.com/gpu": "2"})
    big = node("n2", offers={"nvidia.com/gpu": "4"})
    issue = the_issue(
        small, big, web(devices={"nvidia.com/gpu": gpus}, nodeSelector={"pool": "small"})
    )

    assert kinds(issue) == expected
