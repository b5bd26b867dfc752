import os
import re
from datetime import timedelta
from pathlib import Path

import pytest

from bot.config import Settings, load_settings
from bot.diagnosis import FixKind, Policy
from bot.fit.node_label import LabelRule
from bot.model import UserError

MANUAL = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text()


@pytest.fixture
def load(tmp_path, monkeypatch):
    def loading(file=None, **variables):
        if file is not None:
            (tmp_path / "config.yaml").write_text(file)
            monkeypatch.setenv("PENDING_BOT_CONFIG", str(tmp_path / "config.yaml"))
        for name, value in variables.items():
            monkeypatch.setenv(name if name.isupper() else f"PENDING_BOT_{name.upper()}", value)
        return load_settings()

    return loading


def test_nothing_needs_to_be_set(load):
    settings = load("")
    assert (settings.channel, settings.port, settings.policy) == ("", 8080, Policy())
    assert settings.host == "127.0.0.1"
    assert settings.schedule == settings.grace == timedelta(minutes=5)
    assert settings.delays.remind == timedelta(hours=4)


def test_the_file_takes_either_name_and_the_environment_wins(load, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", "")
    file = "PENDING_BOT_GRACE: 1m\nremind: 2h\ncluster-name: eu\nSLACK_BOT_TOKEN: a\nKUBECONFIG: /k"
    settings = load(file, remind="0s", SLACK_BOT_TOKEN="b\n")
    assert (settings.grace, settings.remind) == (timedelta(minutes=1), timedelta(0))
    assert (settings.cluster_name, settings.slack_bot_token.get_secret_value()) == ("eu", "b")
    assert os.environ["KUBECONFIG"] == "/k"


@pytest.mark.parametrize(
    ("name", "typed", "value"),
    [
        ("grace", " 1H 30 min ", timedelta(minutes=90)),
        ("grace", "0", timedelta(0)),
        ("schedule", "“0  9 * * 1–5”", "0 9 * * 1-5"),
        ("schedule", "0 9 * * MON-FRI", "0 9 * * mon-fri"),
        ("schedule", "@daily", "0 0 * * *"),
        ("schedule", "10 minutes", timedelta(minutes=10)),
        ("timezone", "europe/berlin", "Europe/Berlin"),
        ("channel", "`#Alerts`", "#alerts"),
        ("channel", "C012AB3CD ", "C012AB3CD"),
        ("mention", "<!subteam^S012AB|@oncall>", "S012AB"),
        ("namespaces", "Shop, ml", ("shop", "ml")),
        ("disabled_fixes", "lower_request", {FixKind.LOWER_REQUEST}),
        ("hide_nodes", "True ", True),
        ("log_level", "Debug", "DEBUG"),
        ("port", "tcp://10.0.0.1:80", 8080),
    ],
)
def test_values_as_people_type_them(load, name, typed, value):
    assert getattr(load(**{name: typed}), name) == value


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ({"grace": "5"}, "PENDING_BOT_GRACE: '5' is not a duration. Write one like"),
        ({"grace": "-5m"}, "not a duration"),
        ({"remind": "9" * 400 + "d"}, "too long"),
        ({"schedule": "0s"}, "cannot be zero"),
        ({"schedule": "0 9 * *"}, "five fields"),
        ({"schedule": "0 0 30 2 *"}, "PENDING_BOT_SCHEDULE"),
        ({"timezone": "Europe/Berlni"}, "like Europe/Berlin"),
        ({"port": "http"}, "PENDING_BOT_PORT: It takes a whole number"),
        ({"config": "/no/such.yaml"}, "Cannot read /no/such.yaml"),
        ({"SLACK_BOT_TOKEN": "xoxb-secret word"}, "SLACK_BOT_TOKEN: It holds a space"),
        ("shedule: 5m", "no key 'shedule'. Did you mean schedule?"),
        ("routes: [{chanel: a}]", "routes[0]: There is no key 'chanel'. Did you mean channel?"),
        ("routes: [{namespaces: a}]", "routes[0].channel: It is missing"),
        ("routes: {channel: a}", "routes: It takes a list"),
        ("routes: [{channel: a, mention: '@oncall'}]", "routes[0].mention"),
        ("channel: #alerts", "in quotes"),
        ("access:", "'access' is empty"),
        ("access: [{namespaces: a}]", "admits nobody"),
        ("access: [{users: U1}]", "shows nothing"),
        ("access: [{users: U1, clusters: eu}]", "no cluster is named 'eu'"),
        ("channel: a\naccess: [{channels: b, namespaces: c}]", "No rule under access names #a"),
        ("clusters: [{name: a}, {name: b}]", "share a name or a context"),
        ("disabled_fixes: [tolerat]", "Did you mean tolerate?"),
        ("scheduler_labels: {s: {present: [a=1], absent: [a]}}", "both present and absent"),
        ("grace: 1m\ngrace: 2m", "line 2"),
        ("SLACK_BOT_TOKEN: xoxb-secret: [", "line 1"),
        ("- a", "'key: value'"),
        ("kubectl_context: a\nclusters: [{name: a}]", "its own kubectl_context"),
        pytest.param("routes: " + "[" * 5000 + "]" * 5000, "nested too deeply", id="deep"),
        pytest.param("routes: &a [*a]", "routes", id="circular"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(load, given, complaint):
    with pytest.raises(UserError) as raised:
        load(given) if isinstance(given, str) else load(**given)
    assert complaint in str(raised.value)
    assert "\n" not in str(raised.value) and "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("file", "name", "context"),
    [
        ("", "", None),
        ("cluster_name: eu", "eu", "eu"),
        ("cluster_name: eu\nkubectl_context: prod", "eu", "prod"),
        ("clusters: [{name: eu}, {name: us, context: reader}]", "eu", "eu"),
        ("clusters: [{name: eu}, {name: us, context: reader}]", "us", "reader"),
        ("clusters: [{name: us, context: reader, kubectl_context: prod}]", "us", "prod"),
    ],
)
def test_the_context_that_a_clusters_commands_name(load, file, name, context):
    assert load(file).policy_for(name).kube_context == context


def test_the_manuals_examples_load_together(load):
    settings = load("\n".join(re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)))
    assert settings.policy.scheduler_labels["default-scheduler"] == LabelRule(
        ("ready",), ("retiring",)
    )
    assert settings.policy.taint_advice and settings.policy.disabled_fixes
    assert settings.router.routes[0].grace == timedelta(minutes=2)


def test_the_manual_names_every_setting():
    assert [name for name in Settings.model_fields if f"{name}`" not in MANUAL.lower()] == []
