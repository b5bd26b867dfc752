"""The API server is down, frozen or restarted, or withholds something."""

import re
import time

import pytest

from bot.model import KINDS
from tests.faults.channel import (
    ask,
    ask_until,
    ever_sent,
    messages_with,
    posted,
    wait_for_latest_message,
)
from tests.faults.pods import get_stuck
from tests.support.builders import deployment

pytestmark = pytest.mark.timeout(400)

AGE = re.compile(r"last heard from the cluster .+ ago")


def assert_answers_from_memory(slack, replica):
    answer = ask_until(slack, "/pending shop", "last heard from").readable
    assert AGE.search(answer)
    assert "checkout" in answer
    assert "64Gi" in answer
    assert "I cannot tell whether anything is stuck" in ask(slack, "/pending default").readable
    assert replica.probes == (200, 503)
    assert replica.metric("pending_bot_cache_current") == 0


def watch_from(cluster, version):
    query = {"watch": "true", "resourceVersion": version, "timeoutSeconds": 1}
    return cluster.open("GET", cluster.path("Pod"), fields=query, timeout=60).data.decode()


def test_down_and_then_restarted_without_the_history_that_a_watch_needs(
    slack, cluster, proxy, serve
):
    get_stuck(cluster, "checkout", "search")
    replica = serve(proxy.kubeconfig, blind_delay="1s", watch_silence="10m")
    digest = posted(slack, "checkout")
    assert replica.probes == (200, 200)

    # The bot misses a deletion, and a restarted server cannot replay it.
    proxy.silence()
    version = cluster.request("GET", cluster.path("Pod"))["metadata"]["resourceVersion"]
    cluster.delete("Pod", "search")
    cluster.stop_api_server()
    attempts, began = proxy.attempts, time.monotonic()
    proxy.restore()
    proxy.cut()

    assert_answers_from_memory(slack, replica)
    wait_for_latest_message(slack, "I am blind")
    replica.until(lambda: AGE.search(slack.current(digest).readable))
    assert "Resolved" not in ever_sent(slack)
    assert "Nothing is stuck" not in ever_sent(slack)

    cluster.start_api_server()
    attempts_per_kind = (proxy.attempts - attempts) / len(KINDS)
    assert attempts_per_kind < 5 + (time.monotonic() - began) / 2, "It should back off."
    cluster.wait_for(lambda: '"code":410' in watch_from(cluster, version))
    wait_for_latest_message(slack, "I can see the cluster again")
    edited = posted(slack, "Resolved: deleted")
    assert edited.ts == digest.ts
    assert re.findall(r"(\w+) · Pod · Resolved", edited.readable) == ["search"]
    assert "last heard from" not in edited.readable
    assert len([message for message in slack.messages() if message.ts > digest.ts]) == 2
    assert replica.probes == (200, 200)


def test_frozen_and_then_a_watch_that_goes_silent(slack, cluster, proxy, serve):
    get_stuck(cluster, "checkout")
    replica = serve(proxy.kubeconfig, watch_silence="4s")
    posted(slack, "checkout")

    cluster.freeze_api_server()
    assert_answers_from_memory(slack, replica)
    cluster.thaw_api_server()
    replica.wait_until_current()

    proxy.silence(new_connections=False)
    get_stuck(cluster, "search")
    posted(slack, "search")

    assert len(messages_with(slack, "checkout")) == 1
    assert not messages_with(slack, "blind"), "A short outage is no news."
    assert "Resolved" not in ever_sent(slack)


def test_a_relapse_behind_a_silent_watch_is_not_resolved(slack, cluster, proxy, serve):
    get_stuck(cluster, "checkout")
    replica = serve(proxy.kubeconfig, watch_silence="8s", resolve_delay="4s")
    digest = posted(slack, "checkout")
    cluster.delete("Pod", "checkout")
    posted(slack, "watching whether that lasts")
    proxy.silence(new_connections=False)
    get_stuck(cluster, "checkout")

    replica.until(lambda: "64Gi" in slack.current(digest).readable)
    assert "Resolved" not in ever_sent(slack)
    cluster.delete("Pod", "checkout")
    assert posted(slack, "Resolved").ts == digest.ts


def test_a_start_during_an_outage_claims_nothing_and_ends_nothing(slack, cluster, proxy, serve):
    get_stuck(cluster, "checkout")
    first = serve()
    posted(slack, "checkout")
    assert first.terminate() == 0

    proxy.silence()
    replica = serve(proxy.kubeconfig, wait=False, blind_delay="1s")
    for line in ("/pending", "/pending shop"):
        assert "I have not finished reading the cluster" in ask(slack, line).readable
    assert "have not read it yet" in posted(slack, "I am blind").readable
    assert replica.probes == (200, 503)

    proxy.restore()
    proxy.cut()
    posted(slack, "I can see the cluster again")
    assert "64Gi" in ask(slack).readable
    assert len(messages_with(slack, "checkout")) == 1
    assert "Resolved" not in ever_sent(slack)
    assert "Nothing is stuck" not in ever_sent(slack)


def account_without(cluster, *forbidden):
    """The kubeconfig of an account that may read every other kind."""
    rbac = "rbac.authorization.k8s.io"
    allowed = [kind.plural for kind in KINDS.values() if kind.name not in forbidden]
    named = {"apiVersion": f"{rbac}/v1", "metadata": {"name": "bot"}}
    rule = {"apiGroups": ["*"], "resources": allowed, "verbs": ["list", "watch"]}
    binding = {
        "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": "bot"},
        "subjects": [{"kind": "ServiceAccount", "name": "bot", "namespace": "bots"}],
    }
    cluster.create(
        named | {"kind": "ClusterRole", "rules": [rule]},
        named | {"kind": "ClusterRoleBinding", **binding},
    )
    return cluster.kubeconfig_for("bots", "bot")


def test_forbidden_kinds_are_named_and_what_they_hide_is_not_resolved(slack, cluster, serve):
    limited = account_without(cluster, "Node", "ReplicaSet")
    cluster.create(deployment("unmade", priorityClassName="absent"))
    first = serve()
    digest = posted(slack, "the PriorityClass absent does not exist")
    get_stuck(cluster, "search")
    posted(slack, "search")
    assert first.terminate() == 0

    replica = serve(limited)
    get_stuck(cluster, "checkout")
    assert "memory" in posted(slack, "checkout").readable
    answer = ask(slack).readable
    assert "I may not read Node, ReplicaSet" in answer
    assert "checkout" in answer
    assert "node-1" not in answer
    assert "✔" not in answer, "No fix can be proven without the nodes."
    assert "Ask a cluster admin" in replica.logged("/api/v1/nodes")["message"]
    assert replica.probes == (200, 200)

    cluster.delete("Pod", "search")
    posted(slack, "search · Pod · Resolved")
    assert "Resolved" not in slack.current(digest).readable
