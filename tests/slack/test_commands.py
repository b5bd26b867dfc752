"""/pending and its buttons, through real Bolt and real sockets."""

import re

import pytest

from tests.slack.test_digests import crowded, posted, resolve
from tests.support.bot import ScriptedCluster, distinct, running, running_bot, stuck
from tests.support.builders import NOW, ago, container, manifest, node, owned, pod, workload
from tests.support.stuck import with_pods


def ask(slack, text, **options):
    return slack.command(f"/pending {text}", **options).answer()


def test_the_answer_is_private_and_gives_the_cause_and_the_best_fix(slack, start):
    web = [*stuck("web", 2)[1:], *running("web")[1:], stuck("web", 3)[0]]
    start(*web, *stuck("train", 1, "ml"), cluster_name="prod-eu")
    answer = ask(slack, "shop")
    heading, title, cause, fix, _legend, as_of = answer.readable.splitlines()
    assert answer.visible_to
    assert heading == "2 pods stuck in shop · prod-eu"
    assert title == "🟠 Warning · web · StatefulSet · 1 of 3 serving · 10 min"
    assert "64Gi" in cause and "*`memory`*" in answer.blocks[1]["text"]["text"]
    assert fix.startswith("💡 Cluster admin: ") and as_of == "As of Mar 02 at 12:00:00 UTC"
    assert answer.labels == [
        *("Acknowledge", "1 hour", "4 hours", "1 day", "1 week", "Date or note…"),
        *("Details", "Refresh", "Share"),
    ]


def test_each_form_of_the_command(slack, start):
    start(*stuck("web"), *stuck("api"), *running("cart"), *stuck("train", 1, "ml"))
    for text, expected in {
        "": "3 pods stuck in ml, shop",
        "-A": "3 pods stuck in ml, shop",
        "shop ml": "3 pods stuck in ml, shop",
        "-n shop": "2 pods stuck in shop",
        "shop/web": "1 pod stuck in shop/web",
        "shop/web-a0": "1 pod stuck in shop/web",
        "shop/cart": "Nothing is stuck in shop/cart",
        "help": "/pending acked",
        "--wat": "I do not know the option --wat",
        "--cluster nope": "I know no cluster named nope",
    }.items():
        assert expected in ask(slack, text).readable, text


@pytest.mark.parametrize(("typed", "meant"), [("shpo", "shop"), ("shop/crat", "shop/cart")])
def test_a_slip_gets_a_suggestion_and_never_an_all_clear(slack, start, typed, meant):
    start(*running("cart"))
    answer = ask(slack, typed).readable
    assert f"Did you mean {meant}?" in answer
    assert "Nothing is stuck" not in answer


def test_fifty_commands_at_once_are_all_acked_and_answered(slack, start):
    start(*distinct(20))
    commands = [slack.command("/pending shop", user=f"U{n}") for n in range(50)]
    assert all("20 pods stuck" in command.answer().readable for command in commands)
    assert all(command.ack_seconds is not None for command in commands)
    assert not slack.refusals


def test_an_acknowledgement_shows_in_later_answers_outlives_the_bot_and_can_be_undone(
    slack, clock, tmp_path
):
    cluster = ScriptedCluster(*stuck("web"))
    with running_bot(slack, cluster, tmp_path / "db", clock):
        answer = ask(slack, "shop", user="U1")
        slack.click(answer, "Acknowledge").answer("Acknowledged by @U1")
        assert "Undo" in slack.current(answer).labels
    slack.wait_for(lambda: not slack.connections)
    clock.advance(minutes=20)
    with running_bot(slack, cluster, tmp_path / "db", clock):
        assert "Acknowledged by @U1, 20 min ago" in ask(slack, "shop", user="U2").readable
        listing = ask(slack, "acked", user="U2")
        assert "web" in listing.readable and "@U1" in listing.readable
        slack.click(listing, "Undo").answer("Nothing is acknowledged or snoozed")
        assert "Acknowledged" not in ask(slack, "shop").readable


def test_a_snooze_says_until_when(slack, start):
    start(*stuck("web"))
    slack.click(ask(slack, "shop"), "4 hours").answer("until Mar 02 at 16:00 UTC")
    assert "Snoozed by @U0YOU" in ask(slack, "acked").readable


def test_a_snooze_works_on_a_query_too_long_for_its_menu(slack, start):
    names = [letter * 60 for letter in "abcde"]
    start(*stuck("web"), *(manifest("Namespace", name) for name in names))
    answer = ask(slack, " ".join(["shop", *names]))
    slack.click(answer, "1 day").answer("Saved for web")
    assert "Snoozed" in ask(slack, "shop").readable


def test_a_click_that_cannot_be_saved_says_so(slack, start, tmp_path):
    start(*stuck("web"))
    answer = ask(slack, "shop")
    (tmp_path / "damaged").write_text("not a database" * 100)
    (tmp_path / "damaged").replace(tmp_path / "db")  # At once, since an empty file is a new store.
    slack.click(answer, "Acknowledge").answer("I could not save that")
    assert "Acknowledged" not in ask(slack, "shop").readable


def test_two_replicas_lose_neither_of_two_clicks_at_once(slack, start):
    cluster = start(*distinct(2))
    start(sources=cluster)
    one, other = slack.wait_for(lambda: len(slack.connections) == 2 and slack.connections)
    answer = ask(slack, "shop")
    clicks = [
        slack.click(answer, "Acknowledge", nth=n, via=via) for n, via in enumerate([one, other])
    ]
    for click in clicks:
        click.answer("Acknowledged by")
    for via in (one, other):
        slack.wait_for(lambda via=via: "2 workloads" in ask(slack, "acked", via=via).readable)


def test_details_has_the_commands_the_nodes_and_the_schedulers_words(slack, start):
    start(*stuck("web", cpu="1"), node("node-1", taints=["dedicated=ml"]))
    slack.click(ask(slack, "shop"), "Details")
    details = slack.wait_for(slack.modal).readable
    for expected in (
        "kubectl",
        "For your team",
        "Risk:",
        "• node-1 ",
        "dedicated=ml",
        "0/1 nodes are available",
    ):
        assert expected in details


def test_details_comes_as_a_reply_when_it_is_too_late_for_a_modal(slack, start):
    start(*stuck("web"))
    slack.faults.error("views.open", "expired_trigger_id")
    assert slack.click(ask(slack, "shop"), "Details").answer("The nearest nodes").visible_to


def test_show_more_reaches_every_workload(slack, start):
    start(*distinct(20))
    pages = [ask(slack, "shop")]
    assert "more workloads not shown" in pages[0].readable
    while "Show more" in pages[-1].labels:
        pages.append(slack.click(pages[-1], "Show more").answer())
    assert sum(page.labels.count("Details") for page in pages) == 20
    assert slack.click(pages[-1], "Back to the top").answer().readable == pages[0].readable


def test_show_more_skips_nothing_when_earlier_workloads_recover(slack, start):
    cluster = start(*distinct(20))
    first = ask(slack, "shop")
    shown = re.findall(r"(app-\d+) · ", first.readable)
    following = sorted({f"app-{n}" for n in range(20)} - set(shown))
    gone = [*shown[:3], following[0]]
    cluster.show(
        *(m for m in distinct(20) if m["metadata"]["name"].removesuffix("-a0") not in gone)
    )
    second = slack.click(first, "Show more").answer()
    assert re.findall(r"(app-\d+) · ", second.readable)[0] == following[1]


def test_refresh_says_as_of_when(slack, start, clock):
    cluster = start(*stuck("web"))
    answer = ask(slack, "shop")
    cluster.show(*running("web"))
    clock.advance(seconds=7)
    refreshed = slack.click(answer, "Refresh").answer("Nothing is stuck in shop")
    assert refreshed.ts == answer.ts and "As of Mar 02 at 12:00:07" in refreshed.readable


def test_what_digests_leave_out_is_shown_and_marked(slack, start):
    ignored = manifest("Namespace", "ml", annotations={"pending-bot/ignore": "true"})
    start(
        ignored,
        *stuck("train", 1, "ml"),
        *stuck("spare", priority=-11, containers=[container(memory="64Gi", image="pause")]),
        *stuck("fresh", since=ago(seconds=5)),
    )
    answer = ask(slack, "").readable
    assert "ignored" in answer and "placeholder" in answer and "shop/fresh" in answer


def test_a_stale_answer_gives_its_age_and_no_all_clear(slack, start, clock):
    start(*stuck("web")).disconnect(since=NOW)
    clock.advance(minutes=3)
    known, empty = ask(slack, "shop").readable, ask(slack, "ml").readable
    assert "web" in known and "last heard from the cluster 3 min ago" in known
    assert "I cannot tell whether anything is stuck in ml" in empty


def test_it_says_what_it_has_not_read(slack, start):
    cluster = start()
    cluster.show(unreadable=["Pod"])
    cluster.disconnect(synced=False)
    answer = ask(slack, "shop").readable
    assert "not finished reading" in answer and "no namespace" not in answer

    cluster.show(*stuck("web"), unreadable=["Node"], scope=frozenset({"shop"}))
    cluster.recover(forbidden=["Node"])
    answer = ask(slack, "").readable
    assert "web" in answer and "I may not read Node" in answer and "only watch shop" in answer
    assert "Nothing is stuck" not in ask(slack, "ml").readable


def test_several_clusters_answer_together_and_a_dead_one_holds_nothing_up(slack, start):
    eu, us = ScriptedCluster(*stuck("web")), ScriptedCluster(*stuck("web", 2))
    start(sources={"eu": eu, "US": us})
    eu.disconnect()
    both = ask(slack, "shop")
    assert "3 pods stuck in shop" in both.readable
    assert "last heard from the cluster eu" in both.readable
    only = ask(slack, "shop —cluster us")
    assert "2 pods stuck in shop · US" in only.readable and "last heard" not in only.readable
    slack.click(only, "Acknowledge").answer("Acknowledged")
    assert "Acknowledged" not in ask(slack, "shop --cluster eu").readable


@pytest.mark.parametrize("fault", ["server_error", "drop_response"])
def test_an_answer_is_sent_again_after_a_passing_failure(slack, start, fault):
    start(*stuck("web"))
    getattr(slack.faults, fault)("response_url")
    assert "web" in ask(slack, "shop").readable


def test_an_answer_shrinks_until_slack_takes_it(slack, start):
    start(*distinct(10))
    slack.faults.limit_message_size(6000)
    answer = ask(slack, "shop")
    assert "Acknowledge" in answer.labels and "more workloads not shown" in answer.readable


@pytest.mark.parametrize("fault", ["cut_socket", "go_silent", "request_refresh"])
def test_the_socket_comes_back(slack, start, fault):
    start(*stuck("web"), socket_silence="600ms")
    slack.wait_for(lambda: slack.connections)
    getattr(slack.faults, fault)()
    assert slack.wait_for(lambda: slack.connections) != [0]
    assert "web" in ask(slack, "shop").readable


def test_workloads_that_turn_out_to_be_queued_move_behind_the_others_on_every_page(slack, start):
    gates = [{"name": "example.com/queue"}]
    queued = [made for n in range(12) for made in stuck(f"a-{n}", schedulingGates=gates)]
    start(*queued, *distinct(12))
    pages = [ask(slack, "shop")]
    while "Show more" in pages[-1].labels:
        pages.append(slack.click(pages[-1], "Show more").answer())

    shown = [name for page in pages for name in re.findall(r"· (\w+-\d+) · ", page.readable)]
    assert shown == [*sorted(f"app-{n}" for n in range(12)), *sorted(f"a-{n}" for n in range(12))]


def test_an_all_clear_names_other_trouble_that_the_reader_may_see(slack, start):
    crashing = pod("secret-crasher", "ml", on="node-1")
    unready = {"type": "Ready", "status": "False", "lastTransitionTime": ago(minutes=10)}
    crashing["status"]["conditions"] = [unready]
    cordoned = node("node-2")
    cordoned["spec"]["unschedulable"] = True
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}}
    start(
        crashing,
        cordoned,
        pod("web", on="node-2", labels={"app": "web"}),
        manifest("PodDisruptionBudget", "web", spec=spec),
        hide_nodes=True,
        access=[{"users": "U1", "namespaces": "*"}, {"users": "U2", "namespaces": "shop"}],
    )
    whole, shop = (ask(slack, "all", user=user).readable for user in ("U1", "U2"))
    assert "Nothing is stuck" in whole and "crashing or not ready: ml/secret-crasher" in whole
    assert "shop/web allows no eviction" in shop and not re.search("secret|node-2", shop)
    assert "eviction" not in ask(slack, "ml", user="U1").readable


def test_an_operators_workload_goes_by_its_pods_name(slack, start, clock):
    def prometheus(cpu, on=()):
        made = owned(workload("StatefulSet", "prometheus-k8s", cpu=cpu), "Prometheus", "k8s")
        return with_pods(made, on=on)

    cluster = start(*prometheus(64), channel="alerts")
    posted(slack, "Critical · prometheus-k8s · Prometheus")
    for typed in ("prometheus-k8s", "shop/prometheus-k8s", "k8s", "why is prometheus-k8s stuck?"):
        answer = slack.click(ask(slack, typed), "Refresh").answer().readable
        assert answer.startswith("1 pod stuck in shop/prometheus-k8s\n")
    cluster.show(*prometheus(1, on=["node-1"]))
    resolve(slack, clock, "prometheus-k8s · Prometheus · Resolved")
    assert "Nothing is stuck in shop/prometheus-k8s" in ask(slack, "prometheus-k8s").readable
    assert "shop/prometheus-k8s · Prometheus" in ask(slack, "history prometheus-k8s").readable


def test_a_footer_explains_the_icons_that_are_shown(slack, start):
    start(*stuck("web"), *running("cart"), channel="alerts")
    for message in (posted(slack), ask(slack, "web")):
        icons = re.findall("^(✔|💡|⚠️) (?:Team|Cluster admin)", message.readable, re.M)
        assert icons and re.findall("(✔|💡|⚠️) is ", message.readable) == icons
    assert not re.search("✔|💡|⚠️", ask(slack, "cart").readable)


def test_a_shared_root_and_fix_are_given_once(slack, start):
    start(*crowded(3), *stuck("other", nodeSelector={"pool": "none"}))
    private = ask(slack, "all")
    slack.click(private, "Share").answer("Shared")
    for answer in (private, slack.messages()[-1]):
        assert answer.readable.count("Same root cause and fix as app-0 above.") == 2
        assert len(re.findall("^(?:✔|💡|⚠️) (?:Team|Cluster admin)", answer.readable, re.M)) == 2
