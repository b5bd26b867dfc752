"""Parses the text that follows /pending or a mention. `bot.names` resolves its names."""

import html
import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import StrEnum

from bot import parser
from bot.model import UserError

LONGEST = 1000  # A query has to fit in a button's value.
_LONGEST_PASTE = 40_000
_LINK = re.compile(r"<(?:[^<>|]*\|)?(?:https?://|mailto:)?([^<>|]*)>")
_DASHES = re.compile("[‐‑‒–—―−]")
_POSSESSIVE = re.compile(r"['’]s\b")
_NOISE = re.compile("[\"'`“”„‘’«»\u200b-\u200f\u2060\ufeff]")
# A colon ends a word, except in a cluster's name, which can be an ARN.
_WORD = re.compile(
    r"(?:(?<=-c[ =])|(?<=-cluster[ =]|-context[ =]))[^\s,;]+|[^\s,;:=?!()\[\]{}<>|]+"
)
_WITH_VALUE = re.compile(r"-+(namespaces?|cluster|context|output|n|c|o)|-([no])(.+)")


class Topic(StrEnum):
    STUCK = ""
    ACKED = "acked"
    CAPACITY = "capacity"
    REPORT = "report"
    HELP = "help"


KEYWORDS = tuple(filter(None, Topic))
_RESERVED = {"help": Topic.HELP, "acked": Topic.ACKED}
# A namespace that has one of these names keeps it.
_UNRESERVED = dict.fromkeys(("snoozed", "snoozes", "acks", "acknowledged"), Topic.ACKED)
_FIRST_WORDS = (Topic.CAPACITY, Topic.REPORT)  # Elsewhere, these can be a workload's name.
_FILLER = {"please", "show", "me", "what", "is", "the", "our"}


@dataclass(frozen=True)
class Query:
    words: tuple[str, ...] = ()
    namespaces: tuple[str, ...] = ()  # those that follow -n
    cluster: str = ""
    topic: Topic = Topic.STUCK
    pasted: parser.Verdict | None = None  # a scheduler's message
    without: tuple[str, ...] = ()  # nodes or their labels, for a drain

    def __str__(self) -> str:
        """Returns the shortest text that parses back to this query."""
        words = [f"-n {word}" if word in _RESERVED else word for word in self.words]
        words += [f"-n {namespace}" for namespace in self.namespaces]
        if self.pasted:
            clauses = ", ".join(reason.raw for reason in self.pasted.reasons)
            words = [html.escape(f"0/{self.pasted.total_nodes} nodes are available: {clauses}")]
            return words[0][:LONGEST]
        topic = f"--{self.topic}" if self.topic in _FIRST_WORDS else self.topic
        words = [topic, *words] if topic else words or ["-A"]
        return " ".join(words + ([f"--cluster {self.cluster}"] if self.cluster else []))

    def about(self, targets: Iterable[object]) -> "Query":
        return replace(self, words=tuple(map(str, targets)), namespaces=(), pasted=None)

    def choosing(self, choice: str) -> "Query":
        if choice in KEYWORDS:
            return Query(cluster=self.cluster, topic=Topic(choice))
        return self.about([choice])


def parse(typed: str, is_namespace: Callable[[str], bool] = lambda _: False) -> Query:
    if len(typed) > _LONGEST_PASTE:
        raise UserError("That is too long. Paste one message, or name a workload.")
    if drain := _drain(typed):
        return drain
    words = words_of(typed)
    pasted = scheduler_message(typed) if len(words) > 1 else None
    if pasted and pasted.total_nodes:
        return Query(pasted=pasted)
    in_prose = len(words) > 8 or bool(pasted)  # where a dash or "help" is only a part of the text
    names: list[str] = []
    namespaces: list[str] = []
    topics, cluster = {Topic.HELP} if typed.strip() == "?" else set(), ""
    words = _without_filler(words)
    while words:
        word = words.pop(0)
        if word in _RESERVED and not (in_prose and word == "help"):
            topics.add(_RESERVED[word])
        elif word in _UNRESERVED and not is_namespace(word):
            topics.add(_UNRESERVED[word])
        elif word in _FIRST_WORDS and not (names or topics or in_prose or is_namespace(word)):
            topics.add(Topic(word))
        elif not word.startswith("-"):
            (namespaces if Topic.REPORT in topics and is_namespace(word) else names).append(word)
        elif (flag := word.lstrip("-")) in (*KEYWORDS, "h"):
            topics.add(Topic.HELP if flag == "h" else Topic(flag))
        elif option := _WITH_VALUE.fullmatch(word):
            value = option[3] or (words.pop(0) if words else "")
            if not value or value.startswith("-"):
                raise UserError(f"{word} needs a name after it.")
            if (letter := (option[1] or option[2])[0]) == "n":
                namespaces.append(value)
            elif letter == "c":
                cluster = value
        elif flag not in ("", "a", "all", "all-namespaces") and not in_prose:
            raise UserError(f"I do not know the option {word}.")
    topic = max(topics, key=[*Topic].index, default=Topic.STUCK)
    query = Query(tuple(dict.fromkeys(names)), tuple(dict.fromkeys(namespaces)), cluster, topic)
    if len(str(query)) > LONGEST and not in_prose:
        raise UserError("That is too long. Name fewer namespaces, or none to see them all.")
    return replace(query, pasted=pasted)


def _without_filler(words: list[str]) -> list[str]:
    """Drops the words of a sentence that would hide its topic, or be taken for one."""
    rest = [word for word in words if word not in _FILLER]
    if len(rest) == 1 and rest[0] in _FIRST_WORDS and words[-1] in {rest[0], "please"}:
        return rest
    is_sentence = len(words) > 2 and not any(word.startswith("-") for word in words)
    if is_sentence and any("/" in word for word in words):
        verbs = {"help", "acked"} if "why" in words else {"help"}
        return [word for word in words if word not in verbs]
    return words


def _drain(typed: str) -> Query | None:
    """A label keeps its letter case and its `=`, which other words lose."""
    text = _NOISE.sub("", _DASHES.sub("-", html.unescape(_LINK.sub(r"\1", typed[:LONGEST]))))
    options = {"without": list[str](), "cluster": list[str]()}
    for flag, value in re.findall(r"(?:^|\s)-+(\w+)[\s=]*?((?:(?!\s-).)*)", text, re.S):
        words = re.sub(r"\s*([=,])\s*", r"\1", value).lstrip("=").split() or [""]
        options.get("cluster" if flag in {"c", "context"} else flag.lower(), []).extend(words)
    cluster = "".join(options["cluster"][-1:]).lower()
    return Query(cluster=cluster, without=tuple(options["without"])) if options["without"] else None


def scheduler_message(typed: str) -> parser.Verdict | None:
    verdict = parser.parse(html.unescape(_LINK.sub(r"\1", typed)))
    understood = verdict.total_nodes or any(reason.recognised for reason in verdict.reasons)
    return verdict if understood else None


def words_of(typed: str) -> list[str]:
    text = _POSSESSIVE.sub("", html.unescape(_LINK.sub(r"\1", typed)))
    text = _NOISE.sub("", _DASHES.sub("-", unicodedata.normalize("NFKC", text))).lower()
    text = re.sub(r" ?/ ?", "/", " ".join(text.split()))
    # Bold and italics arrive as marks around a word.
    words = (word.strip("*_~#").rstrip(".") for word in _WORD.findall(text))
    return [word for word in words if word]
