import io
import json
import re
import subprocess
import sys
from datetime import timedelta

import pytest
import yaml

from bot.cluster import walk
from bot.cluster.files import read_documents, read_files, read_recording
from bot.model import UserError
from bot.model.workloads import Deployment
from tests.support.builders import (
    NOW,
    ago,
    deployment,
    event,
    manifest,
    node,
    pod,
    refused,
    snapshot,
)

OBJECTS = [node("n1"), refused(pod("web"), "Plus de place à n1.")]
LIST = {"apiVersion": "v1", "items": OBJECTS, "kind": "List", "metadata": {"resourceVersion": ""}}
FORMS = {
    "JSON list": json.dumps(LIST, indent=4, ensure_ascii=False),
    "JSON array": json.dumps(OBJECTS),
    "JSON lines": "".join(json.dumps(made) + "\n" for made in OBJECTS),
    "JSON with no gap": "".join(map(json.dumps, OBJECTS)),
    "JSON between dashes": "\n---\n".join(map(json.dumps, OBJECTS)),
    "YAML list": yaml.safe_dump(LIST, allow_unicode=True),
    "YAML documents": yaml.safe_dump_all(OBJECTS),
    "YAML with bare dates": yaml.safe_dump(LIST).replace(f"'{ago(minutes=10)}'", ago(minutes=10)),
    "helm template": "---\n# Source: empty.yaml\n"
    + "".join(f"---\n# Source: a.yaml\n{yaml.safe_dump(made)}" for made in OBJECTS)
    + "---\n",
}


@pytest.fixture
def file(tmp_path):
    def writing(content, name="dump"):
        if not isinstance(content, str | bytes):
            content = json.dumps(content)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return [str(tmp_path / name)]

    return writing


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_objects(form, file):
    sources = file(FORMS[form])
    assert read_documents(sources) == OBJECTS
    read = read_files(sources)
    assert read.known == {"Node", "Pod"}
    assert read.pods_by_namespace == snapshot(*OBJECTS).pods_by_namespace


@pytest.mark.parametrize("form", ["JSON list", "YAML list"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_files_saved_on_windows(form, encoding, file):
    assert read_documents(file(FORMS[form].replace("\n", "\r\n").encode(encoding))) == OBJECTS


def test_standard_input_beside_a_file(file, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(json.dumps(pod("a")).encode())))
    assert read_files(["-", *file(node("n1"))]).known == {"Pod", "Node"}


def test_the_items_of_a_typed_list_take_its_kind(file):
    bare = {key: pod("web")[key] for key in ("metadata", "spec")}
    sources = file({"apiVersion": "v1", "kind": "PodList", "items": [bare]})
    assert read_documents(sources) == [pod("web")]
    assert read_files(sources).known == {"Pod"}


@pytest.mark.parametrize("items", [[], None])
def test_an_empty_list_is_fine(items, file):
    read = read_files(file({"kind": "List", "items": items}))
    assert (read.known, read.taken_at) == (set(), None)


def test_a_custom_resource_is_not_taken_for_its_namesake(file):
    job = {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "status": "odd"}
    assert read_files(file([job, pod("web")])).known == {"Pod"}


def test_an_optional_kind_is_known_once_an_object_of_it_is_present(file):
    others = [manifest("ConfigMap", "settings", "shop", data={"status": 1})]
    read = read_files(file([pod("web"), manifest("Service", "web", "shop"), *others]))
    assert read.known == {"Pod", "Service"}
    assert {"ConfigMap", "PodDisruptionBudget"} <= read.unread
    assert not {"Service", "NodePool", "PodMetrics", "Node"} & read.unread


def test_a_null_is_a_field_left_out_and_the_namespace_is_then_default(file):
    made = deployment("web")
    made["metadata"] |= {"labels": None, "namespace": None}
    assert read_files(file(made)).get(Deployment, "web", "default")


def test_it_is_dated_by_the_last_thing_that_happened(file):
    stuck = refused(pod("web"), "No room.", since=ago(hours=1))
    assert read_files(file(stuck)).taken_at == NOW - timedelta(hours=1)
    started = event(stuck, "Started", "", at=ago(minutes=30))
    assert read_files(file([started, stuck])).taken_at == NOW - timedelta(minutes=30)
    stuck["metadata"] |= {"deletionTimestamp": ago(minutes=0), "deletionGracePeriodSeconds": 600}
    assert read_files(file([started, stuck])).taken_at == NOW - timedelta(minutes=10)


def bomb(template):
    levels = [f"a{n}: &a{n} " + template % ", ".join([f"*a{n - 1}"] * 10) for n in range(1, 12)]
    return "\n".join(["kind: Pod", "a0: &a0 {x: y}", *levels])


REFUSED = {
    "empty": ("", "holds no Kubernetes object"),
    "only comments": ("# nothing\n---\n", "holds no Kubernetes object"),
    "a table": ("NAME READY\nweb 0/1\n", "line 1: not a Kubernetes object"),
    "no kind": ("kind: Secret\n---\nreplicas: 3\n", "line 3: not a Kubernetes object"),
    "lower-case kind": ("kind: deployment", "is spelled Deployment"),
    "cut JSON": ('{\n"kind": "Pod",\n', "line 3: Input data was truncated"),
    "bad JSON": ('{"kind": "Secret"}\n{\n"kind" "Pod"}', "line 3: JSON is malformed"),
    "bad YAML": ("kind: Pod\nmetadata:\n\tname: web\n", "line 3: not valid YAML"),
    "bad tagged value": ("kind: !!bool perhaps", "line 1: this document has an invalid value"),
    "binary": (b"\x1f\x8b\x08\x00\xff\xfe", "not UTF-8 text"),
    "deep YAML": ("a: " + "[" * 500, "nested more than"),
    "deep JSON": ("[" * 100_000, "nested more than"),
    "deep field": ('{"kind": "Pod", "a": ' + "[" * 600 + "]" * 600 + "}", "nested more than"),
    "cycle": ("kind: Pod\nspec: &a {a: *a}", "nested more than"),
    "cyclic list": ("&a {kind: List, items: [*a]}", "nested more than"),
    "alias bomb": (bomb("[%s]"), "aliases expand"),
    "merge bomb": (bomb("{<<: [%s]}"), "aliases expand"),
}


@pytest.mark.parametrize("read", [read_files, read_documents])
@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_file_gets_one_line_that_names_it(case, read, file):
    content, cause = REFUSED[case]
    with pytest.raises(UserError, match=f"^.*/dump.*{cause}.*$"):
        read(file(content))


@pytest.mark.parametrize("dump", [json.dumps, yaml.safe_dump])
@pytest.mark.parametrize(
    ("made", "cause"),
    [
        (pod("web", cpu="lots"), "Pod shop/web cannot be read in full: .*lots"),
        (pod("web", labels={"v": 1}), "Pod shop/web .*: the label v"),
        (refused(pod("web"), "", "2026-01-01T00:00:00"), "Pod shop/web .*: .*timezone"),
        (pod("web", annotations={"pending-bot/channel": 1}), "Pod shop/web .*rest of it is used"),
        (node(""), "Node .*: it has no `metadata.name`. It is left out"),
    ],
)
def test_an_odd_object_is_named_and_spoils_no_other(made, cause, dump, file):
    problems = []
    sources = file(dump({"kind": "List", "items": [made, pod("calm", "lab", on="n1")]}))
    snapshot = read_recording(sources, problems.append).snapshot
    [problem] = problems
    assert re.search(cause, problem)
    assert [listed.name for listed in snapshot.pods_in("lab")] == ["calm"]
    assert len([*snapshot.pods_in("shop")]) == (made["kind"] == "Pod")


def test_a_time_in_the_far_future_does_not_date_the_files(file):
    odd = refused(pod("odd"), "No room.", since="9999-12-31T23:59:59Z")
    assert read_files(file([odd, *OBJECTS])).taken_at == NOW - timedelta(minutes=10)


def test_the_pages_of_a_list_are_read_together_and_never_alone(file):
    def page(name, **metadata):
        listed = {"kind": "PodList", "apiVersion": "v1", "items": [pod(name)]}
        return file(listed | {"metadata": {"resourceVersion": "7", **metadata}}, name)

    first, last = page("a", **{"continue": "more"}), page("b")
    assert len([*read_files(first + last).pods_in("shop")]) == 2
    with pytest.raises(UserError, match="only one page"):
        read_files(first + file(LIST))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UserError, match=r"Cannot read .*gone\.json: No such file"):
        read_files([str(tmp_path / "gone.json")])


def test_a_huge_file_is_refused(tmp_path):
    with (tmp_path / "huge").open("wb") as huge:
        huge.write(b"{")
        huge.truncate(walk.MAX_BYTES + 1)
    with pytest.raises(UserError, match="too big"):
        read_files([huge.name])


def test_reading_files_does_not_import_the_client():
    code = "import sys, bot.cluster.files; print('kubernetes' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
