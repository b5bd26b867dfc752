import json
import re
from importlib.resources import files

import pytest

from bot.cli.commands import pending_bot, run
from bot.cluster.fetch import read_cluster
from bot.cluster.files import read_files
from tests.support import crds
from tests.support.builders import deployment, manifest, node, pod, workload

DEMO = str(files("bot.demo") / "cluster.json")
PRIVATE = "hunter2"


@pytest.fixture
def cli(capsys):
    def invoke(*arguments):
        return run(pending_bot, "pending-bot", [*map(str, arguments)]), *capsys.readouterr()

    return invoke


@pytest.fixture
def bundled(cli, tmp_path):
    def bundling(*arguments):
        code, out, err = cli("bundle", *arguments)
        assert code == 0, err
        (tmp_path / "bundle.json").write_text(out)
        return tmp_path / "bundle.json"

    return bundling


def with_private_fields(made):
    template = made["spec"].get("template", made)
    template["metadata"]["annotations"] = {"example.com/password": PRIVATE}
    template["spec"]["volumes"].append({"name": "keys", "secret": {"secretName": "keys"}})
    template["spec"]["containers"][0] |= {
        "command": [PRIVATE],
        "args": [PRIVATE],
        "env": [{"name": "PASSWORD", "value": PRIVATE}],
    }
    return made


def essence(snapshot):
    """Everything but the templates' annotations, which a bundle masks."""
    objects = {
        (type(found), found.key): re.sub(r"password': '\w+", "", repr(found))
        for found in snapshot.everything()
    }
    return objects, snapshot.known, snapshot.unread, snapshot.scope, snapshot.taken_at


def test_it_gives_the_live_answers_and_holds_nothing_private(cluster, admin, cli, bundled):
    cluster.create(node("n1"), manifest("Namespace", "shop"))
    private = [deployment(cpu=8), workload("StatefulSet", "db"), pod("bare", on="n1")]
    cluster.kubectl(
        "apply", "-f", "-", input="".join(map(json.dumps, map(with_private_fields, private)))
    )
    cluster.kubectl(
        "create", "secret", "generic", "keys", "-n", "shop", f"--from-literal=a={PRIVATE}"
    )
    cluster.create(manifest("ConfigMap", "settings", data={"status": PRIVATE}))
    with crds.installed(cluster, "NodePool"):
        cluster.create(manifest("NodePool", "general", spec={"limits": {"cpu": "1500m"}}))
        cluster.wait_for(
            lambda: len(cluster.list("Pod", fieldSelector="status.phase=Running")) == 2
        )
        cluster.wait_for(lambda: cluster.list("Event", fieldSelector="reason=FailedScheduling"))

        def taken_between_equal_reads():
            before, bundle = essence(read_cluster(admin)), bundled()
            answer = cli("explain", "shop", "-o", "json")
            return before == essence(read_cluster(admin)) and (before, bundle, answer)

        live, bundle, answer = cluster.wait_for(taken_between_equal_reads)

    assert essence(read_files([str(bundle)])) == live
    code, out, _ = cli("explain", "shop", "-o", "json", "--from", bundle)
    assert (code, without_ages(out)) == (1, without_ages(answer[1]))
    text = bundle.read_text()
    assert "ControllerRevision" in {item["kind"] for item in json.loads(text)["items"]}
    assert not [word for word in (PRIVATE, '"env"', '"args"', "last-applied") if word in text]


def without_ages(text):
    return re.sub(r"\d+ s\b", "", text)


def test_it_remembers_what_could_not_be_read(cluster, reader, grant, cli, bundled):
    cluster.create(pod("web", on="n1"), pod("train", "lab", on="n1"))
    grant("pods", "poddisruptionbudgets", namespace="shop")
    bundle = bundled()
    snapshot = read_files([str(bundle)])
    assert (snapshot.known, snapshot.scope) == ({"Pod", "PodDisruptionBudget"}, {"shop"})
    assert snapshot.unread == read_cluster(reader).unread
    assert cli("explain", "lab", "--from", bundle)[0] == 2


def test_a_dump_can_be_made_into_one(cli, bundled):
    bundle = bundled("--from", DEMO)
    assert essence(read_files([str(bundle)])) == essence(read_files([DEMO]))
    assert cli("explain", "-A", "--from", bundle) == cli("explain", "-A", "--from", DEMO)


def test_nothing_is_written_when_pods_cannot_be_read(reader, cli):
    assert cli("bundle")[:2] == (2, "")
