"""What people type, and how it is read."""

import re

from tests.slack.test_commands import ask
from tests.support.bot import running, stuck
from tests.support.builders import deployment, manifest, node
from tests.support.stuck import with_pods

EVENTS = """Events:
  Type     Reason            Age   From               Message
  ----     ------            ----  ----               -------
  Warning  FailedScheduling  14m   default-scheduler  0/7 nodes are available: 7 Insufficient cpu. \
preemption: 0/7 nodes are available: 7 No preemption victims found for incoming pod."""
CLUSTER = [
    *(manifest("Namespace", name) for name in ("platform", "nodes", "events")),
    *with_pods(deployment("checkout", 3, cpu="3"), on=["node-1"]),
    *stuck("search"),
    *running("cart"),
    *stuck("web", 1, "ml"),
    *running("web"),
]
CHECKOUT = "2 pods stuck in shop/checkout"
READINGS = {
    "4 pods stuck in ml, shop": ["all", "pods", "kubectl get pods -A", "what is stuck?"],
    "3 pods stuck in shop": ["shop?", "shop/", "ns/shop", "kubectl get po -n shop -o wide"],
    CHECKOUT: [
        *("checkout", "deploy/checkout", "deployment.apps/checkout", "deploy checkout"),
        *("deploy/checkout -n shop", "-n shop checkout", "shop checkout", "shop/deploy/checkout"),
        *("checkout-0", "pod/checkout-1", "rs/checkout-abc", "checkout-abc-x7k2p"),
        *("get pods checkout", "is the job checkout stuck in namespace platform"),
        *("why is checkout stuck on the platform", "What's up with `checkout`'s pods?"),
        *("can you help me with checkout?", "I acked this, why is shop/checkout stuck?"),
        *("is there capacity for checkout", "checkout-1   0/1     Pending   0          14m"),
        *("help checkout", "checkout   1/3   3   1   5d", "why has checkout been stuck for 3h"),
        "NAME READY STATUS RESTARTS AGE\ncheckout-1 0/1 Init:0/1 0 5m",
        "shop  checkout-1  0/1  ContainerCreating  2 (3m ago)  2d4h  <none>  node-1",
    ],
    "1 pod stuck in shop/search": ["search-a0", "pod/search-a0", "sts/search"],
    "3 pods stuck in ml, shop/checkout": ["ml shop/checkout shop/cart"],
    "1 pod stuck in ml/web": ["web -n ml", "ml web", "why is web stuck"],
    "✅ Nothing is stuck in shop/cart": ["cart-up", "shop/cart-up", "cart"],
    "Nothing is acknowledged or snoozed": ["acked all", "snoozed"],
    "❓ I find no namespace or workload akced. Did you mean acked?": ["akced"],
    "❓ I find no namespace or workload hlep. Did you mean help?": ["hlep"],
    "❓ I find no deployment search. Did you mean shop/search?": ["deploy/search"],
    "❓ I find no deployment nope in shop.": ["deploy/nope -n shop"],
    "❓ I find no pod nope-0.": ["nope-0 0/1 Pending 0 14m", "why? nope-0 0/1 Pending 0 14m"],
    "❓ I find no pod checkout-1 in ml. Did you mean shop/checkout?": [
        "ml  checkout-1  0/1  Pending  0  14m"
    ],
    "⚠️ I find no namespace or workload billing.": ["is there a report on billing in platform?"],
    "❓ I find no namespace cart.": ["-n cart"],
    "❓ I find no namespace or workload serach. Did you mean shop/search?": [
        "why is serach pending"
    ],
    "❓ I find no workload nope in shop.": ["why is shop/nope stuck"],
    "I read that as platform.": ["why is chekout stuck on the platform"],
    "✅ Nothing is stuck in platform": ["is anything stuck in platform?"],
    "⚠️ I find no namespace shpo. Did you mean shop?": ["report -n shpo"],
    "⚠️ I find no namespace or workload shpo. Did you mean shop?": ["report shpo 7d"],
    "No issue is on record for the last 24 hours": [
        "daily report platform",
        "report platform today",
        "report platform for the last day",
    ],
    "Capacity of 1 pool with 1 node": ["show capacity", "How much capacity is left?"],
    "I explain why pods are stuck, and what will get them running.": ["can you help me?"],
}


def test_each_way_of_asking_leads_with_the_right_line(slack, start):
    start(*CLUSTER)
    wanted = {typed: line for line in READINGS for typed in READINGS[line]}
    assert {typed: ask(slack, typed).readable.splitlines()[0] for typed in wanted} == wanted
    assert not slack.refusals


def test_a_sentence_says_how_it_was_read(slack, start):
    start(*CLUSTER)
    answer = ask(slack, "why is checkout stuck on the platform").readable
    assert "I read that as shop/checkout and platform." in answer
    assert "I found no name in that" in ask(slack, "why is it all broken").readable


def test_a_sentence_with_an_unknown_word_gets_no_all_clear(slack, start):
    start(manifest("Namespace", "platform"))
    for typed in ("is billing stuck in platform?", "is billing stuck?"):
        answer = ask(slack, typed)
        for shown in (answer, slack.click(answer, "Refresh").answer()):
            assert "I find no namespace or workload billing." in shown.readable
            assert "Nothing is stuck" not in shown.readable and "Share" not in shown.labels


def test_a_name_that_looks_like_a_view_or_a_number_gets_no_all_clear(slack, start):
    start(manifest("Namespace", "ml"))
    for name in ("report", "history", "backlog", "help", "capacity", "3d", "2048"):
        for typed in (f"is the {name} job stuck in ml?", f"is {name} stuck in ml"):
            answer = ask(slack, typed)
            for shown in (answer, slack.click(answer, "Refresh").answer()):
                assert re.search(f"I find no .*{name}", shown.readable)
                assert not re.search("Nothing is|No issue", shown.readable)


def test_a_drain_may_be_pasted_as_kubectl_takes_it(slack, start):
    start(*running("web"), node("node-2"))
    plain = ask(slack, "drain node-1").readable
    for typed in (
        "kubectl drain node-1 --ignore-daemonsets",
        "kubectl drain --timeout 5m --force node-1 --delete-emptydir-data=true --grace-period=30",
        "kubectl drain -l kubernetes.io/hostname=node-1",
    ):
        assert ask(slack, typed).readable == plain
    assert "do not know the option" in ask(slack, "drain node-1 --pod-selector=app=web").readable


def test_a_workload_that_is_named_like_a_view_keeps_its_name_in_a_sentence(slack, start):
    start(*stuck("report"))
    for typed in ("why is report stuck", "shop report", "shop/report"):
        assert ask(slack, typed).readable.startswith("1 pod stuck in shop/report")


def test_a_namespace_keeps_a_name_that_has_another_meaning(slack, start):
    names = ("all", "snoozed", "deploy", "pods", "search")
    start(*stuck("search"), *(made for name in names for made in stuck("app", 1, name)))
    for name in names:
        refreshed = slack.click(ask(slack, name), "Refresh").answer()
        assert refreshed.readable.startswith(f"1 pod stuck in {name}\n")
    assert ask(slack, "deploy/app").readable.startswith("1 pod stuck in deploy/app\n")


def test_a_name_that_several_have_gives_buttons(slack, start):
    start(*CLUSTER, *with_pods(deployment("search", cpu="9")))
    choices = ask(slack, "web")
    assert choices.labels == ["ml/web", "shop/web", "Refresh"]
    assert slack.click(choices, "ml/web").answer("1 pod stuck in ml").ts == choices.ts
    assert ask(slack, "search").labels[:2] == ["shop/deployment/search", "shop/statefulset/search"]
    assert ask(slack, "shop/search").readable.startswith("2 pods stuck")
    assert "Deployment" not in ask(slack, "sts/search").readable
    slack.click(ask(slack, "hlep"), "help").answer("I explain why pods are stuck")


def test_an_answer_about_a_pod_outlives_the_pod(slack, start):
    cluster = start(*stuck("search"))
    answer = ask(slack, "search-a0")
    cluster.show(*running("search"))
    slack.click(answer, "Refresh").answer("Nothing is stuck in shop/search")


def test_a_pasted_message_is_explained_with_those_that_have_it(slack, start):
    start(*CLUSTER, node("node-2", cpu="1"))
    message = "0/3 nodes are available: 3 Insufficient cpu"
    questions = [f"what does {mark}{message}{mark} mean?" for mark in ('"', "`", "")]
    for pasted in (f"{message}.", f"{message}?", *questions, EVENTS, "Insufficient cpu"):
        answer = slack.click(ask(slack, pasted), "Refresh").answer()
        assert "not enough free cpu" in answer.readable
        assert "2 pods stuck in shop with that message" in answer.readable
        assert "search" not in answer.readable and "I find no" not in answer.readable
    elsewhere = slack.click(ask(slack, f"{message} -n ml"), "Refresh").answer().readable
    assert "No stuck pod in ml has that message now" in elsewhere
    absent = ask(slack, "0/1 nodes are available: 1 Too many pods.").readable
    assert "No stuck pod has that message now" in absent


def test_many_named_workloads_are_not_counted_as_namespaces(slack, start):
    start(*(made for name in "abcde" for made in stuck(f"app-{name}")))
    answer = ask(slack, "app-a app-b app-c app-d").readable
    assert answer.startswith("4 pods stuck in 4 workloads\n")
