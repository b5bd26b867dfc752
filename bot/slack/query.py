"""Reads the text that follows /pending or a mention: its options, then its view or its message.

`bot.names` resolves the words that are left.
"""

import html
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum

from bot import parser
from bot.model import UserError
from bot.names import Names, Target, is_ordinary

LONGEST = 1000  # A query has to fit in a button's value.
_LONGEST_PASTE = 40_000
_LINK = re.compile(r"<(?:[^<>|]*\|)?(?:https?://|mailto:)?([^<>|]*)>")
_DASHES = re.compile("[‐‑‒–—―−]")
_POSSESSIVE = re.compile(r"['’]s\b")
_NOISE = re.compile("[\"'`“”„‘’«»\u200b-\u200f\u2060\ufeff]")
_WORD = re.compile(r"[^\s,;:=?!()\[\]{}<>|]+")
_QUOTED = re.compile(r"""(?<!\w)["“'‘`](.+)["”'’`](?!\w)""", re.S)
_OPTION = re.compile(
    r"""(?<![^\s"'`“‘])-++(?:"""
    r"(?P<key>namespaces?|cluster|context|output|[nco])(?![\w-])[\s=]*+(?P<value>[^\s-]\S*)?"
    r"|(?<!--)(?P<letter>[no])(?P<attached>\S+)"
    r"|(?P<flag>[a-z][\w-]*)=?)",
    re.I,
)
# Those that do not change which pods have to move. A selector's labels are read as words.
_KUBECTL_DRAIN = re.compile(
    r"(?<![\w-])(?:(?:kubectl|k|oc adm)(?=\s)|(?:-l|--selector)[\s=]"
    r"|--(?:grace-period|timeout|skip-wait-for-delete-timeout|chunk-size)[\s=]\S+"
    r"|--(?:ignore-daemonsets|delete-(?:emptydir|local)-data|force|disable-eviction|dry-run)"
    r"(?:=\w+)?(?![\w-]))"
)
# A row of `kubectl get`, up to the column after READY. Only a pod's has a status there.
_ROW = re.compile(
    r"(?:^[` \t]*+(?P<namespace>[a-z0-9-]++)[ \t]++)?(?<![\w.-])(?P<name>[a-z0-9][a-z0-9.-]*+)"
    r"[ \t]++\d+/\d+[ \t]++(?P<status>[A-Z]\S*+[ \t]++)?\d",
    re.M,
)
_TROUBLE = {"why", "stuck", "pending", "wrong", "broken", "running"}


class Topic(StrEnum):
    """Each value is also a flag. Of two that are asked for, the earlier wins."""

    DRAIN = "without"
    CAPACITY = "capacity"
    REPORT = "report"
    HISTORY = "history"
    BACKLOG = "backlog"
    ACKED = "acked"
    HELP = "help"
    STUCK = ""


_VIEWS = {
    "drain": Topic.DRAIN,
    "capacity": Topic.CAPACITY,
    "report": Topic.REPORT,
    "history": Topic.HISTORY,
    **dict.fromkeys(("backlog", "long-standing"), Topic.BACKLOG),
    **dict.fromkeys(("acked", "acks", "acknowledged", "snoozed", "snoozes"), Topic.ACKED),
    "help": Topic.HELP,
}
_FLAGS = (
    _VIEWS
    | {"without": Topic.DRAIN, "h": Topic.HELP}
    | dict.fromkeys(("a", "all", "all-namespaces"), Topic.STUCK)
)
_RESERVED = {"help", "acked"}  # A namespace that is named like any other view keeps its name.
_CLUSTER_WIDE = {Topic.DRAIN, Topic.CAPACITY, Topic.HELP}
KEYWORDS = tuple(topic for topic in Topic if topic in _VIEWS)


@dataclass(frozen=True)
class Query:
    words: tuple[str, ...] = ()  # names, a period, or for a drain, nodes and their labels
    namespaces: tuple[str, ...] = ()  # those that follow -n
    cluster: str = ""
    topic: Topic = Topic.STUCK
    pasted: parser.Verdict | None = None  # a scheduler's message
    sentence: bool = field(default=False, compare=False)  # Some words may mean nothing.

    def __str__(self) -> str:
        """Returns the shortest text that parses back to this query."""
        words = [f"-n {word}" if word in _RESERVED else word for word in self.words]
        words += [f"-n {namespace}" for namespace in self.namespaces]
        if self.pasted:
            clauses = ", ".join(reason.raw for reason in self.pasted.reasons)
            message = html.escape(f"0/{self.pasted.total_nodes} nodes are available: {clauses}")
            words = [message[: LONGEST // 2], *words[len(self.words) :]]
        elif self.topic:
            words.insert(0, self.topic if self.topic in _RESERVED else f"--{self.topic}")
        return " ".join((words or ["-A"]) + ([f"--cluster {self.cluster}"] if self.cluster else []))

    def about(self, targets: Iterable[object]) -> "Query":
        return Query(tuple(map(str, targets)), cluster=self.cluster, topic=self.topic)

    def choosing(self, choice: str) -> "Query":
        if choice in KEYWORDS:
            return Query(cluster=self.cluster, topic=Topic(choice))
        return self.about([choice])


def parse(typed: str, names: Names | None = None) -> Query:
    """Without names it reads what `str` wrote, where a word such as `report` is a namespace."""
    if len(typed) > _LONGEST_PASTE:
        raise UserError("That is too long. Paste one message, or name a workload.")
    text = _DASHES.sub("-", _unlinked(typed)).strip()
    names = names or Names(past=map(Target, _VIEWS.keys() - _RESERVED))
    if "drain" in words_of(text):
        text = _KUBECTL_DRAIN.sub(" ", text)
    first, *lines = text.split("\n")
    if lines and scheduler_message(text):  # A pod's description has its containers' options.
        *middle, last = lines
        query, unknown = _options(f"{first}\n{last}")
        text = "\n".join([_OPTION.sub("", first), *middle, _OPTION.sub("", last)])
    else:
        query, unknown = _options(text)
        text = _OPTION.sub("", text)
    words = words_of(text)
    pasted = scheduler_message(text) if len(words) > 1 else None
    if pasted and pasted.total_nodes:
        return replace(query, topic=Topic.STUCK, pasted=pasted)
    sentence = bool(pasted) or any(map(str.isalpha, filter(is_ordinary, words)))
    if unknown and not sentence:
        raise UserError(f"I do not know the option {unknown}.")
    query = replace(query, words=tuple(dict.fromkeys(words)), pasted=pasted, sentence=sentence)
    if not (query.topic or pasted):
        query = replace(query, topic=Topic.HELP) if text == "?" else _with_view(query, names)
    if query.topic is Topic.DRAIN:
        query = replace(query, words=_nodes(text, names, sentence))
    if query.namespaces and query.topic in {Topic.DRAIN, Topic.CAPACITY}:
        raise UserError("Nodes are shared by every namespace, so leave out -n.")
    if len(str(query)) > LONGEST and (query.topic or not sentence):
        raise UserError("That is too long. Name fewer namespaces, or none to see them all.")
    return query


def _options(text: str) -> tuple[Query, str]:
    """Also returns an option that is not known, if there is one."""
    query, unknown = Query(), ""
    for option in _OPTION.finditer(text):
        key = (option["key"] or option["letter"] or "").lower()
        value = _NOISE.sub("", option["value"] or option["attached"] or "").strip("*_,;?!.")
        if key and not value:
            raise UserError(f"{option[0].strip()} needs a name after it.")
        if key.startswith("n"):
            query = replace(query, namespaces=(*query.namespaces, *words_of(value)))
        elif key.startswith("c"):
            query = replace(query, cluster=value.lower())
        elif not key and (topic := _FLAGS.get(option["flag"].lower())) is not None:
            query = replace(query, topic=min(topic, query.topic, key=[*Topic].index))
        elif not key:
            unknown = option[0]
    return query, unknown


def _with_view(query: Query, names: Names) -> Query:
    """A sentence that names a workload asks about that, even if it mentions a view."""
    views = [
        word
        for word in query.words
        if word in _VIEWS and (word in _RESERVED or not names.is_namespace(word))
        if word == query.words[0] or not names.is_workload(word)
    ]
    if not views:
        return query
    rest = replace(query, words=tuple(word for word in query.words if word not in views))
    topic = min(map(_VIEWS.__getitem__, views), key=[*Topic].index)
    is_drain = topic is Topic.DRAIN and any(map(names.is_node, rest.words))
    if is_drain or not (query.sentence or topic is Topic.HELP):
        return replace(rest, topic=topic)
    found = names.resolve(rest.words, sentence=True)
    if found.has_workload:
        return replace(rest, topic=topic) if topic is Topic.HISTORY else rest
    # In "is the report job stuck?" the word may be a name, which must not go unsaid.
    may_be_a_name = query.words[0] not in views and not _TROUBLE.isdisjoint(query.words)
    if topic in _CLUSTER_WIDE and not found.everything:
        return query if may_be_a_name else rest
    if may_be_a_name and topic in {Topic.REPORT, Topic.HISTORY, Topic.BACKLOG}:
        return query
    return replace(rest, topic=topic)


def _nodes(text: str, names: Names, sentence: bool) -> tuple[str, ...]:
    """A label keeps its letter case and its `=`, which other words lose."""

    def is_meant(word: str) -> bool:
        if word.isalpha() and not names.is_node(word.lower()):
            return not (sentence or word.lower() == "drain")
        return bool(word)

    choices = re.sub(r"\s*([=,])\s*", r"\1", _NOISE.sub("", text)).split()
    parts = ((part.strip("*_?!.:;()") for part in choice.split(",")) for choice in choices)
    return tuple(filter(None, (",".join(filter(is_meant, some)) for some in parts))) or ("",)


def scheduler_message(typed: str) -> parser.Verdict | None:
    """Finds the message in a text that may quote it, or go on after it."""
    text = _unlinked(typed)
    words = text.rstrip(" ?!").split(" ")
    forms = [*_QUOTED.findall(text), " ".join(words)]
    while len(words) > 1 and len(forms) < 12 and is_ordinary(words.pop().lower().strip(",?!")):
        forms.append(" ".join(words).rstrip(" ,?!"))
    best = max(map(parser.parse, forms), key=_how_well_read)
    return best if any(_how_well_read(best)) else None


def _how_well_read(verdict: parser.Verdict) -> tuple[int, bool, int]:
    """A resource's name would take in the words that follow it, so the shorter reading wins."""
    known = [reason.raw for reason in verdict.reasons if reason.recognised]
    return len(known), bool(verdict.total_nodes), -sum(map(len, known))


def words_of(typed: str) -> list[str]:
    """Of a text with rows of `kubectl get`, only what those name."""
    text = _POSSESSIVE.sub("", _unlinked(typed))
    if rows := [row for row in _ROW.finditer(text) if not is_ordinary(row["name"])]:
        return [word for row in rows for word in _named_by(row)]
    text = _NOISE.sub("", _DASHES.sub("-", unicodedata.normalize("NFKC", text))).lower()
    text = re.sub(r" ?/ ?", "/", " ".join(text.split()))
    # Bold and italics arrive as marks around a word.
    words = (word.strip("*_~#").rstrip(".") for word in _WORD.findall(text))
    return [word for word in words if word.strip("-")]


def _named_by(row: re.Match[str]) -> list[str]:
    first, name = row["namespace"], f"pod/{row['name']}" if row["status"] else row["name"]
    if first in _VIEWS:
        return [first, name]
    return [f"{first}/{name}" if first and not is_ordinary(first) else name]


def _unlinked(typed: str) -> str:
    return html.unescape(_LINK.sub(r"\1", typed))
