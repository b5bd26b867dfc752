"""The manifests on a real API server, and the bot with exactly their ServiceAccount's rights."""

import re
from pathlib import Path

import pytest
import yaml

from bot.demo import StandInSlack
from bot.slack.permissions import MENTION_SCOPE, NEEDED_SCOPES, USERS_SCOPE
from bot.tracking.configmaps import SHARDS
from tests.support.builders import deployment, manifest, node
from tests.support.commands import run, serving, slack_environment
from tests.support.control_plane import ControlPlane

MANIFESTS = Path(__file__).parents[2] / "manifests"
FIRST_RELEASE = Path(__file__).parent / "first_release"


@pytest.fixture(scope="module")
def plane(kubernetes_binaries):
    """Its own, since roles and Pod Security labels would outlive a reset."""
    with ControlPlane() as started:
        started.create(node("n1"), node("n2"), manifest("Namespace", "shop"), deployment(cpu=8))
        yield started


@pytest.fixture
def slack():
    with StandInSlack() as started:
        yield started


def environment(plane, slack, namespace):
    return slack_environment(slack) | {
        "KUBECONFIG": str(plane.kubeconfig_for(namespace, "pending-bot")),
        "PENDING_BOT_STATE": "cluster",
        "PENDING_BOT_CHANNEL": "#alerts",
        "PENDING_BOT_GRACE": "0s",
        "PENDING_BOT_SCHEDULE": "1s",
    }


def wait_for_verdict(plane):
    plane.wait_for(
        lambda: any(listed["status"].get("conditions") for listed in plane.list("Pod", "shop"))
    )


@pytest.mark.parametrize(
    ("folder", "namespace", "cause", "limited"),
    [
        ("overlays/namespaced", "shop", "I cannot read nodes", True),
        ("base", "pending-bot", "Too big for any node", False),
    ],
)
def test_the_bot_works_with_its_own_rights(plane, slack, folder, namespace, cause, limited):
    plane.kubectl("apply", "-k", MANIFESTS / folder, "--warnings-as-errors")
    wait_for_verdict(plane)
    variables = environment(plane, slack, namespace)

    doctor = run("doctor", **variables)
    assert (doctor.returncode, "! Cluster" in doctor.stdout) == (0, limited), doctor.stdout
    with serving(variables):
        [digest] = slack.wait_for(lambda: slack.messages("alerts"), timeout=90)
        assert cause in digest.readable
        slack.click(digest, "Acknowledge")
        slack.wait_for(lambda: "Acknowledged by" in slack.current(digest).readable)


def test_an_install_of_the_first_release_works_and_doctor_says_what_it_lacks(plane, slack):
    plane.create(manifest("Namespace", "first-release"))
    plane.kubectl("apply", "-k", FIRST_RELEASE)
    app = yaml.safe_load((FIRST_RELEASE / "slack-app.yaml").read_text())
    slack.faults.grant_only(*app["oauth_config"]["scopes"]["bot"])
    wait_for_verdict(plane)
    account = plane.kubeconfig_for("first-release", "pending-bot-first")
    variables = environment(plane, slack, "first-release") | {"KUBECONFIG": str(account)}

    doctor = run("doctor", **variables)
    limited = [line for line in doctor.stdout.splitlines() if line.startswith("!")]
    assert doctor.returncode == 0 and "✘" not in doctor.stdout, doctor.stdout
    assert {line[2:].split(":")[0] for line in limited} == {"Scopes", "Optional", "History"}
    for words in ("@mentions", "the shortcut", "below its disruption", "reader.yaml", "state.yaml"):
        assert words in "".join(limited)
    with serving(variables):
        [digest] = slack.wait_for(lambda: slack.messages("alerts"), timeout=90)
        assert "Too big for any node" in digest.readable and "last heard" not in digest.readable
        slack.click(digest, "Acknowledge").answer("Acknowledged by")
        assert "Waiting: shop/web" in slack.command("/pending capacity").answer().readable
        assert "lost to 1 issue" in slack.command("/pending report").answer().readable


def test_the_replicas_pass_the_restricted_profile_and_take_a_node_each(plane):
    plane.kubectl("apply", "-k", MANIFESTS / "overlays/http", "--warnings-as-errors")

    def hosts():
        return {listed["spec"].get("nodeName") for listed in plane.list("Pod", "pending-bot")}

    plane.wait_for(lambda: hosts() == {"n1", "n2"})
    labels = plane.get("Namespace", "pending-bot")["metadata"]["labels"]
    assert labels["pod-security.kubernetes.io/enforce"] == "restricted"


@pytest.mark.parametrize("folder", ["base", "overlays/namespaced"])
def test_no_role_reaches_secrets_or_changes_anything_but_the_state(plane, folder):
    built = yaml.safe_load_all(plane.kubectl("kustomize", MANIFESTS / folder))
    rules = [rule for resource in built for rule in resource.get("rules", ())]
    writable = {
        name
        for rule in rules
        if set(rule["verbs"]) - {"get", "list", "watch"}
        for name in rule["resources"]
    }
    named = {name for rule in rules for name in rule.get("resourceNames", ())}
    named -= {"cluster-autoscaler-status", *(f"pending-bot-history-{n}" for n in range(16))}

    assert not {name for rule in rules for name in rule["resources"]} & {"secrets", "*"}
    assert writable == {"configmaps", "leases"}
    assert named == {"pending-bot", *(f"pending-bot-state-{shard}" for shard in range(SHARDS))}


def test_the_documented_token_reads_another_cluster(plane, tmp_path):
    manual = (MANIFESTS.parent / "docs/install.md").read_text()
    [recipe] = re.findall(r"```sh\n(name=.*?)```", manual, re.S)
    (tmp_path / "manifests").symlink_to(MANIFESTS)
    plane.shell(f"set -e; cd {tmp_path}\n{recipe}")
    wait_for_verdict(plane)

    done = run("explain", "shop", "--context", "prod-us", KUBECONFIG=tmp_path / "bot.kubeconfig")
    assert "Too big for any node" in done.stdout, done.stderr


def test_the_slack_app_asks_for_the_scopes_that_it_needs_and_no_more():
    app = yaml.safe_load((MANIFESTS / "slack-app.yaml").read_text())

    assert set(app["oauth_config"]["scopes"]["bot"]) == NEEDED_SCOPES | {MENTION_SCOPE, USERS_SCOPE}


def test_doctor_says_how_to_mend_each_fault(plane, slack):
    plane.kubectl("create", "serviceaccount", "pending-bot", "-n", "default")
    slack.faults.grant_only("chat:write")
    slack.faults.remove_bot("alerts")
    done = run("doctor", **environment(plane, slack, "default") | {"SLACK_APP_TOKEN": "xapp-wrong"})
    broken = dict(line[2:].split(": ", 1) for line in done.stdout.splitlines() if line[0] == "✘")

    assert done.returncode == 1
    assert "Slack refused SLACK_APP_TOKEN" in broken["App token"]
    assert "lacks commands" in broken["Scopes"]
    assert "/invite @pending-bot" in broken["Channel #alerts"]
    assert "may not read pods" in broken["Cluster"]
    assert "Cannot read the state" in broken["State"]
    assert "xapp-wrong" not in done.stdout + done.stderr
