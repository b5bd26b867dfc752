"""The chart under real helm and promtool, and the bot as the chart's pods would start it."""

import json
import re
import subprocess
from base64 import b64decode
from pathlib import Path

import pytest
import yaml

from bot.config import Settings
from bot.demo import StandInSlack
from bot.model import KINDS
from tests.support.builders import deployment, manifest, node, pod
from tests.support.commands import run, serving
from tests.support.control_plane import ControlPlane

MANIFESTS = Path(__file__).parents[2] / "manifests"
CHART = MANIFESTS / "chart"
LEAST = {
    "slack": {"botToken": "xoxb-1", "appToken": "xapp-1"},
    "channel": "#alerts",
    "image": {"repository": "registry.example/pending-bot"},
}
MONITORED = {name: {"enabled": True} for name in ("podMonitor", "prometheusRule", "dashboard")}
RESTRICTED = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}


@pytest.fixture(scope="module")
def plane(kubernetes_binaries):
    with ControlPlane() as started:
        started.create(node("n1"), node("n2"), deployment(cpu=8))
        yield started


@pytest.fixture
def helm(helm_program, tmp_path):
    def running(verb, values, namespace="pending-bot", kubeconfig="", check=True):
        command = [helm_program, verb, "pending-bot", CHART, "-n", namespace, "-f", "-"]
        done = subprocess.run(
            command,
            input=json.dumps(LEAST | values),
            env={"HOME": str(tmp_path), "KUBECONFIG": str(kubeconfig)},
            capture_output=True,
            text=True,
        )
        assert not check or (done.returncode, done.stderr) == (0, "")
        return done

    return running


@pytest.fixture
def rendered(helm):
    return lambda values: list(filter(None, yaml.safe_load_all(helm("template", values).stdout)))


def of_kind(kind, documents):
    return [document for document in documents if document["kind"] == kind]


def running_pods(plane, namespace, other_than=()):
    def found():
        pods = plane.list("Pod", namespace, labelSelector="app.kubernetes.io/name=pending-bot")
        fresh = [made for made in pods if made["metadata"]["name"] not in other_than]
        running = [made for made in fresh if made["status"]["phase"] == "Running"]
        return len(pods) == len(running) == 2 and {p["metadata"]["name"]: p for p in running}

    return plane.wait_for(found)


def environment_of(plane, made, folder):
    """What a kubelet would give the pod: its variables, its config file and its account."""
    namespace, spec = made["metadata"]["namespace"], made["spec"]
    variables = {}
    for variable in spec["containers"][0]["env"]:
        if source := variable.get("valueFrom", {}).get("secretKeyRef"):
            secret = plane.get("Secret", source["name"], namespace)
            variables[variable["name"]] = b64decode(secret["data"][source["key"]]).decode()
        else:
            variables[variable["name"]] = variable["value"]
    config = plane.get("ConfigMap", spec["volumes"][0]["configMap"]["name"], namespace)
    path = folder / Path(variables["PENDING_BOT_CONFIG"]).name
    path.write_text(config["data"][path.name])
    return variables | {
        "PENDING_BOT_CONFIG": str(path),
        "KUBECONFIG": str(plane.kubeconfig_for(namespace, spec["serviceAccountName"])),
        "PENDING_BOT_HOST": "127.0.0.1",
        "PENDING_BOT_PORT": "0",
    }


@pytest.mark.parametrize(
    ("namespace", "values", "cause"),
    [
        ("bot", {}, "Too big for any node"),
        ("team", {"namespaced": True, "namespaces": ["shop", "team"]}, "I cannot read nodes"),
    ],
)
def test_it_installs_upgrades_and_works_with_its_own_rights(
    namespace, values, cause, plane, helm, tmp_path
):
    plane.create(manifest("Namespace", namespace, labels=RESTRICTED))
    with StandInSlack() as slack:
        values = values | {"slack": {"botToken": slack.bot_token, "appToken": slack.app_token}}
        helm("install", values, namespace, plane.kubeconfig)
        first = running_pods(plane, namespace)
        helm("upgrade", values, namespace, plane.kubeconfig)
        assert plane.get("Deployment", "pending-bot", namespace)["metadata"]["generation"] == 1

        config = {"grace": "0s", "schedule": "1s", "slack_api_url": slack.api_url}
        helm("upgrade", values | {"config": config}, namespace, plane.kubeconfig)
        made, other = running_pods(plane, namespace, other_than=first).values()
        assert made["spec"]["nodeName"] != other["spec"]["nodeName"]

        variables = environment_of(plane, made, tmp_path)
        doctor = run("doctor", **variables)
        is_limited = "\n!" in doctor.stdout
        assert (doctor.returncode, is_limited) == (0, "namespaced" in values), doctor.stdout
        with serving(variables):
            [digest] = slack.wait_for(lambda: slack.messages("alerts"), timeout=90)
            assert cause in digest.readable
            slack.click(digest, "Acknowledge")
            slack.wait_for(lambda: "Acknowledged by" in slack.current(digest).readable)


def test_an_important_pod_does_not_preempt_it(plane, helm):
    pool = {"pool": "small"}
    plane.create(
        node("small", 1, labels=pool, taints=["small"]),
        manifest("Namespace", "crowded", labels=RESTRICTED),
        manifest("PriorityClass", "important", value=1_000_000),
    )
    placed = {"nodeSelector": pool, "tolerations": [{"key": "small", "operator": "Exists"}]}
    helm("install", placed, "crowded", plane.kubeconfig)
    running_pods(plane, "crowded")
    plane.create(pod("greedy", "lab", cpu=1, priorityClassName="important", **placed))

    [verdict] = plane.wait_for(
        lambda: plane.get("Pod", "greedy", "lab")["status"].get("conditions")
    )
    assert "No preemption victims" in verdict["message"]
    plane.delete("Pod", "greedy", "lab")


def test_every_option_passes_the_api_server(plane, helm):
    plane.create(manifest("Namespace", "options", labels=RESTRICTED))
    values = {
        "slack": {"existingSecret": "tokens"},
        "image": {"repository": "registry.example/bot", "digest": "sha256:" + "0" * 64},
        "http": {"enabled": True, "ingress": {"host": "bot.example", "tlsSecret": "tls"}},
        "routes": [{"channel": "#shop", "namespaces": ["shop"]}],
        "access": [{"channels": ["#alerts", "#shop"], "namespaces": ["*"]}],
        "clusters": [{"name": "eu"}, {"name": "us", "context": "us", "kubectl_context": "prod"}],
        "kubeconfig": {"existingSecret": "others"},
        "proxy": {"url": "http://proxy.example:3128", "noProxy": [".internal"]},
        "extraCa": {"existingConfigMap": "company-ca"},
        "serviceAccount": {"name": "reader", "annotations": {"a": "b"}},
        "podLabels": {"team": "platform"},
        "dashboard": {"enabled": True},
        "extraEnv": [{"name": "TZ", "value": "UTC"}],
    }
    assert "event subscriptions" in helm("install", values, "options", plane.kubeconfig).stdout
    made, _ = running_pods(plane, "options").values()

    variables = {item["name"]: item.get("value") for item in made["spec"]["containers"][0]["env"]}
    assert variables["NO_PROXY"] == "$(KUBERNETES_SERVICE_HOST),.internal"
    assert variables["PENDING_BOT_HOST"] == "0.0.0.0"
    assert "SLACK_SIGNING_SECRET" in variables and "SLACK_APP_TOKEN" not in variables
    assert plane.get("Ingress", "pending-bot", "options")
    assert not plane.get("Secret", "pending-bot", "options")
    config = plane.get("ConfigMap", "pending-bot", "options")["data"]["config.yaml"]
    assert Settings(**yaml.safe_load(config)).routes[0].channel == "#shop"


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"chanel": "#alerts"}, "chanel"),
        ({"slack": {"botToken": "xoxb-1", "apptoken": "xapp-1"}}, "apptoken"),
        ({"config": {"garce": "1m"}}, "garce"),
        ({"routes": [{"channel": "#a", "namespace": ["shop"]}]}, "namespace"),
        ({"slack": {"botToken": "xoxb-1"}}, "Set slack.appToken"),
        ({"http": {"enabled": True}}, "needs slack.signingSecret"),
        ({"image": {}}, "Set image.repository"),
        ({"prometheusRule": {"enabled": True}}, "needs podMonitor.enabled"),
    ],
)
def test_a_slip_fails_the_install(values, complaint, helm):
    done = helm("template", values, check=False)
    assert (done.returncode, complaint in done.stderr) == (1, True), done.stderr


def test_the_schema_has_every_setting():
    values = json.loads((CHART / "values.schema.json").read_text())["properties"]
    set_by_the_chart = {"slack_bot_token", "slack_app_token", "slack_signing_secret"}
    set_by_the_chart |= {"state", "state_namespace", "host", "port"}
    settings = Settings.model_fields.keys() - set_by_the_chart - values.keys()
    assert values["config"]["properties"].keys() == settings


def rights(documents):
    return {
        (document["kind"], group, resource, verb, name)
        for document in documents
        for rule in document.get("rules", ())
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
        for name in rule.get("resourceNames", [""])
    }


@pytest.mark.parametrize(("folder", "namespaced"), [("base", False), ("overlays/namespaced", True)])
def test_the_rights_are_those_of_kustomize(folder, namespaced, rendered, kubernetes_binaries):
    built = run("kustomize", MANIFESTS / folder, program=kubernetes_binaries / "kubectl").stdout
    assert rights(rendered({"namespaced": namespaced})) == rights(yaml.safe_load_all(built))


def test_every_kind_may_be_listed(rendered):
    listed = {right[1:3] for right in rights(of_kind("ClusterRole", rendered({})))}
    assert {(kind.group, kind.plural) for kind in KINDS.values()} <= listed


def test_a_namespaced_install_has_nothing_cluster_wide(rendered):
    assert all("namespace" in made["metadata"] for made in rendered({"namespaced": True}))


@pytest.fixture
def promtool(promtool_program, tmp_path):
    def running(*arguments):
        done = run(*arguments, program=promtool_program, cwd=tmp_path)
        assert done.returncode == 0, done.stdout + done.stderr

    return running


HEALTHY = {
    'cache_current{cluster="eu",': "1x60",
    "slack_connected{": "1x60",
    "leader{": "1x60",
    "store_ok{": "1x60",
}
REFUSED = 'slack_errors_total{method="chat.postMessage",error="not_in_channel",'
HOURLY_REFUSAL = {REFUSED: "0 1x59", 'undelivered_digests{error="not_in_channel",': "_ 1x59"}
# What two replicas report each minute for an hour, and the alerts that are firing by its half.
TIMELINES = [
    (HEALTHY, HEALTHY | {"leader{": "0x60"}, []),
    (HEALTHY | {REFUSED: "0x10 1x50"}, dict.fromkeys(HEALTHY, "0x60") | {"store_ok{": "1x60"}, []),
    (HEALTHY | {'cache_current{cluster="us",': "0x60"}, {}, ["Blind"]),
    (HEALTHY | {'cache_current{cluster="us",': "1x25 0x5"}, {}, []),
    (HEALTHY | {REFUSED: "0+2x60"}, {}, ["NotDelivering"]),
    (HEALTHY | HOURLY_REFUSAL, {}, ["NotDelivering"]),
    (HEALTHY | {REFUSED: "0x10 1x50"}, {}, []),
    (HEALTHY | {"slack_connected{": "0x60"}, {}, ["Disconnected"]),
    (HEALTHY | {"leader{": "0x60"}, HEALTHY | {"leader{": "0x60"}, ["NoLeader"]),
    ({}, {}, ["NoLeader"]),
    (HEALTHY | {"store_ok{": "0x60"}, {}, ["StateFailing"]),
]


def test_the_alerts_fire_when_they_should(rendered, promtool, tmp_path):
    [rules] = of_kind("PrometheusRule", rendered(MONITORED))
    job = 'job="pending-bot/pending-bot"'
    tests = [
        {
            "interval": "1m",
            "input_series": [
                {"series": f'pending_bot_{series}{job},pod="{number}"}}', "values": values}
                for number, replica in enumerate(replicas)
                for series, values in replica.items()
            ],
            "promql_expr_test": [
                {
                    "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                    "eval_time": "30m",
                    "exp_samples": [
                        {"labels": f'{{alertname="PendingBot{name}"}}', "value": 1}
                        for name in firing
                    ],
                }
            ],
        }
        for *replicas, firing in TIMELINES
    ]
    (tmp_path / "rules.yaml").write_text(yaml.dump(rules["spec"]))
    (tmp_path / "tests.yaml").write_text(yaml.dump({"rule_files": ["rules.yaml"], "tests": tests}))
    promtool("test", "rules", "tests.yaml")


def test_the_dashboard_has_valid_queries_of_documented_metrics(rendered, promtool, tmp_path):
    _, dashboard = of_kind("ConfigMap", rendered(MONITORED))
    panels = json.loads(dashboard["data"]["pending-bot.json"])["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    rules = [{"record": f"panel{number}", "expr": query} for number, query in enumerate(queries)]
    (tmp_path / "rules.yaml").write_text(yaml.dump({"groups": [{"name": "a", "rules": rules}]}))
    promtool("check", "rules", "rules.yaml")

    manual = (MANIFESTS.parent / "docs/operations.md").read_text()
    names = re.findall(r"pending_bot_(\w+?)(?:_bucket)?{", " ".join(queries))
    assert len(names) == len(queries) and all(f"`{name}`" in manual for name in names)
