"""Spans for things in a cluster, typed so that an Audience can hide them."""

import re
import shlex
from collections.abc import Sequence

from bot.diagnosis.issue import Fix, Owner
from bot.diagnosis.text import Role, Span, Text, joined, listed, name, node, say, taint
from bot.fit.node_affinity import NAME_FIELD
from bot.model import Snapshot
from bot.model.nodes import HOSTNAME
from bot.model.pods import Pod
from bot.model.selectors import Requirement

LONGEST_QUOTE = 1500

_WORD = re.compile(r"\w(?:[\w./-]*\w)?")
# The scheduler's "{key: value}", and everyone else's "key=value:Effect".
_TAINT = re.compile(
    r"((?<=taint \{)[^{}]{1,400}(?=\})|(?<![\w./=-])[\w./=-]{1,400}:No(?:Schedule|Execute))"
)


def pod_name(pod: Pod, reader_namespace: str) -> Span:
    shown = pod.name if pod.namespace == reader_namespace else f"{pod.namespace}/{pod.name}"
    return Span(Role.POD, shown, pod.namespace)


def pod_names(pods: Sequence[Pod], reader_namespace: str, most: int = 2) -> Text:
    return listed([pod_name(pod, reader_namespace) for pod in pods], most)


def namespace_name(namespace: str) -> Span:
    return Span(Role.NAME, namespace, namespace)


def label(key: str, value: str) -> Span:
    spelled = f"{key}={value}"
    return node(spelled) if key in {HOSTNAME, NAME_FIELD} else name(spelled)


def requirement(rule: Requirement) -> Text:
    """Completes "a node …" or "a pod …"."""
    options = listed([label(rule.key, value) for value in rule.values], last="or")
    match rule.operator:
        case "In" if rule.key == NAME_FIELD:
            return say("named {}", listed([node(value) for value in rule.values], last="or"))
        case "In":
            return say("labelled {}", options)
        case "NotIn":
            return say("not labelled {}", options)
        case "Exists":
            return say("with the label {}", name(rule.key))
        case "DoesNotExist":
            return say("without the label {}", name(rule.key))
    side = "above" if rule.operator == "Gt" else "below"
    return say("with {} {} {}", name(rule.key), side, "".join(rule.values))


def requirements(rules: Sequence[Requirement]) -> Text:
    return joined(map(requirement, dict.fromkeys(rules)), " and ")


def quote(words: str, snapshot: Snapshot, most: int = LONGEST_QUOTE) -> Text:
    """Someone else's words, with the nodes, taints and pods in them marked."""
    words = " ".join(words.split())
    if len(words) > most:
        words = words[:most].rpartition(" ")[0] + " …"
    spans: list[Span] = []
    for index, part in enumerate(_TAINT.split(words)):
        spans += [taint(part)] if index % 2 else _marked(part, snapshot)
    return tuple(spans)


def command(snapshot: Snapshot, *words: str) -> Text:
    return _marked(shlex.join(words), snapshot)


def advice(summary: Text, owner: Owner, *commands: Text, risk: Text = ()) -> Fix:
    return Fix(summary, owner, commands=commands, risk=risk)


def _marked(words: str, snapshot: Snapshot) -> Text:
    spans: list[Span] = []
    done = 0
    for match in _WORD.finditer(words):
        if span := _recognised(match[0], snapshot):
            spans += [Span(Role.TEXT, words[done : match.start()]), span]
            done = match.end()
    return tuple(span for span in (*spans, Span(Role.TEXT, words[done:])) if span.text)


def _recognised(word: str, snapshot: Snapshot) -> Span | None:
    prefix, slash, last = word.rpartition("/")
    hostnames = snapshot.nodes.domains(HOSTNAME)
    if last in snapshot.nodes.index or last in hostnames or prefix in {"node", "nodeclaim"}:
        return node(word)
    if slash and prefix in snapshot.namespaces:
        return Span(Role.POD, word, prefix)
    return None
