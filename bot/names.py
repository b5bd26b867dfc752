"""Resolves the words that someone typed against the names that they may see in the clusters."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from bot.diagnosis.audience import Audience
from bot.diagnosis.issue import Workload
from bot.diagnosis.owners import CONTROLLERS, controller_of, owner_chain, owners_from, workloads_in
from bot.diagnosis.spelling import near_misses
from bot.diagnosis.text import Text, joined, listed, name, say
from bot.model import Snapshot
from bot.model.snapshot import memoized_by_namespace

_MOST_WORDS = 300
_MOST_UNKNOWN = 20  # words that get suggestions
_SHORT_KINDS = {
    "po": "pod",
    "deploy": "deployment",
    "sts": "statefulset",
    "ds": "daemonset",
    "rs": "replicaset",
    "rc": "replicationcontroller",
    "cj": "cronjob",
    "ns": "namespace",
}
_KINDS = _SHORT_KINDS | {
    kind + plural: kind for kind in (*_SHORT_KINDS.values(), "job") for plural in ("", "s")
}
_COMMAND_WORDS = re.compile("kubectl|k|get|describe|explain|all|/?pending")
# One of these makes a text a sentence. The last is a count such as 0/3.
_ORDINARY = re.compile(
    "why|what|which|where|when|who|how|(is|are|was|were|do|does|did|has|have|ca|wo|could|would)(n?t)?"
    "|can|will|be|been|i|me|my|we|us|our|you|it|this|that|there|the|an?|in|on|of|for|to|with|about"
    "|at|from|and|or|not?|so|if|up|any|some|(any|every|some)thing|still|now|again|hi|hey|hello|please"
    "|stuck|wrong|broken|running|going|mean|means|show|list|check|tell|status|nodes?|cluster"
    r"|\d*[/.][\d/.]*"
)
_GENERATED_POD = re.compile("(.+)-[bcdfghjklmnpqrstvwxz2456789]{5}")


class Target(NamedTuple):
    """A namespace, or a workload in it. The kind is in lower case, and set only if it matters."""

    namespace: str
    name: str = ""
    kind: str = ""

    def __str__(self) -> str:
        return "/".join(filter(None, (self.namespace, self.kind, self.name)))

    def covers(self, namespace: str, workload: Workload) -> bool:
        return (
            self.namespace == namespace
            and self.name in ("", workload.name.lower(), _fuller_name(workload))
            and self.kind in ("", workload.kind.lower())
        )


class Unresolved(NamedTuple):
    """A word that names nothing, or several things."""

    problem: Text
    choices: Sequence[str] = ()  # each resolves to one thing
    is_ambiguous: bool = False

    @property
    def text(self) -> Text:
        choices = listed([*map(name, self.choices)], most=5, last="or")
        return joined([self.problem, choices and say("Did you mean {}?", choices)])


@dataclass
class Lookup:
    targets: list[Target] = field(default_factory=list)
    unresolved: list[Unresolved] = field(default_factory=list)
    everything: bool = True  # Nothing was meant as a name.
    sentence: bool = False  # Words that are no names were passed over.
    inferred: bool = False  # The targets are not just what was typed.

    @property
    def has_workload(self) -> bool:
        return any(target.name for target in self.targets)

    def covers(self, namespace: str, workload: Workload) -> bool:
        return self.everything or any(target.covers(namespace, workload) for target in self.targets)

    @property
    def reading(self) -> Text:
        """Says how the words were read, unless that is evident."""
        if not (self.targets and (self.inferred or self.sentence)):
            return ()
        return say("I read that as {}.", listed([name(str(one)) for one in self.targets], most=6))


class _Word(NamedTuple):
    name: str
    kind: str = ""
    namespace: str = ""


def is_ordinary(word: str) -> bool:
    return bool(_ORDINARY.fullmatch(word))


class Names:
    """One reader's view of the names. What they may not see is treated as if it did not exist."""

    def __init__(
        self, clusters: Sequence[tuple[Snapshot, Audience]] = (), past: Iterable[Target] = ()
    ) -> None:
        """`past` are workloads that may no longer exist."""
        self._clusters = clusters
        self._past: dict[str, set[str]] = {}
        for target in past:
            self._past.setdefault(target.namespace, set()).add(target.name)

    def is_namespace(self, word: str) -> bool:
        return word in self._by_namespace or word in self._past

    def is_workload(self, word: str) -> bool:
        return bool(self._find(_Word(word), self._namespaces))

    def is_node(self, word: str) -> bool:
        return any(snapshot.nodes.bit(word) for snapshot, _ in self._clusters)

    def resolve(
        self,
        words: Sequence[str],
        flagged: Sequence[str] = (),
        *,
        sentence: bool = False,
        keywords: Collection[str] = (),
    ) -> Lookup:
        """`flagged` were given as namespaces. `keywords` are offered for a slip, as names are."""
        parsed = [*dict.fromkeys(self._parse(words[:_MOST_WORDS]))]
        ordinary = {_Word(word) for word in words if is_ordinary(word)}
        if ordinary and not (len(parsed) == 1 and self.is_workload(parsed[0].name)):
            names = [word for word in parsed if word not in ordinary or self._is_place(word)]
            parsed, sentence = names, sentence or names != parsed
        parsed += [self._split(word) for word in flagged if "/" in word]
        flagged = [word for word in flagged if "/" not in word] + [
            word.name
            for word in parsed
            if word.kind == "namespace" and (self.is_namespace(word.name) or not sentence)
        ]
        named = [word.name for word in parsed if self._is_place(word)]
        found: dict[_Word, list[Target]] = {}
        for word in parsed:
            if word.namespace:
                found[word] = self._find(word, [word.namespace], thorough=True)
            elif self._is_place(word):
                # In a sentence, a stuck workload is not outranked by a namespace of its name.
                if sentence and (stuck := self._stuck_named(word.name)):
                    found[word] = stuck
            elif word.kind != "namespace" or word.name not in flagged:
                near = self._find(word, [*flagged, *named], thorough=True)
                found[word] = near or ([] if flagged else self._find(word, self._namespaces))
                if sentence and not found[word]:  # Its kind or place may be loosely put.
                    found[word] = self._find(_Word(word.name), self._namespaces)
        unknown = [word for word in found if not found[word]]
        lookup = Lookup(sentence=sentence)
        self._add_workloads(lookup, found)

        # A namespace that only says where a workload is, is not asked about itself.
        places = {one.namespace for word in found if not word.namespace for one in found[word]}
        if len(flagged) == 1 and unknown and not sentence:
            places.update(filter(self.is_namespace, flagged))
            unknown = [word._replace(namespace=word.namespace or flagged[0]) for word in unknown]
        for namespace in dict.fromkeys([*flagged, *named]):
            if not self.is_namespace(namespace):
                lookup.unresolved.append(self._no_namespace(_Word("", namespace=namespace)))
            elif namespace not in places:
                lookup.targets.append(Target(namespace))
        if not (sentence and any(found.values())):
            self._add_unknown(lookup, unknown[:_MOST_UNKNOWN], () if sentence else keywords)
        else:
            lookup.everything = False
        return lookup

    def _is_place(self, word: _Word) -> bool:
        return word == _Word(word.name) and self.is_namespace(word.name)

    def _parse(self, words: Sequence[str]) -> Iterator[_Word]:
        kind = ""
        for word in words:
            if is_ordinary(word) or self.is_namespace(word.strip("/")):
                yield _Word(word.strip("/") or word)
            elif "/" in word.strip("/"):
                yield self._split(word)
            elif _COMMAND_WORDS.fullmatch(word):
                continue
            elif kind or word not in _KINDS:
                yield _Word(word.strip("/") or word, kind)
            kind = "" if self.is_namespace(word) else _KINDS.get(word, "")

    def _split(self, word: str) -> _Word:
        """Reads namespace/name, kind/name or namespace/kind/name."""
        first, *rest = [part for part in word.split("/") if part] or [word]
        if not rest:
            return _Word(first, "namespace")
        if len(rest) > 1:
            return _Word(rest[-1], _kind(rest[-2]), first)
        if not self.is_namespace(first) and (
            _kind(first) in _KINDS or self._find(_Word(rest[0], _kind(first)), self._namespaces)
        ):
            return _Word(rest[0], _kind(first))
        return _Word(rest[0], namespace=first)

    def _add_workloads(self, lookup: Lookup, found: dict[_Word, list[Target]]) -> None:
        for word, matches in found.items():
            if len(matches) > 1 and word.namespace and not word.kind:
                matches = [*dict.fromkeys(match._replace(kind="") for match in matches)]
            if len(matches) > 1:
                stuck = [match for match in matches if match._replace(kind="") in self._stuck]
                if not (lookup.sentence and stuck):
                    problem = say("{} workloads have the name {}.", len(matches), name(word.name))
                    choices = [*map(str, dict.fromkeys(stuck + matches))]
                    lookup.unresolved.append(Unresolved(problem, choices, is_ambiguous=True))
                    continue
                matches = stuck
            lookup.targets += [match for match in matches if match not in lookup.targets]
            lookup.inferred |= any(match[:2] != (word.namespace, word.name) for match in matches)

    def _add_unknown(self, lookup: Lookup, unknown: list[_Word], keywords: Collection[str]) -> None:
        """Any word of a sentence may be a name that does not exist, so none is left unsaid."""
        others = []
        for word in unknown:
            if self.is_namespace(word.namespace) or not (
                lookup.sentence or word == _Word(word.name)
            ):
                missing = self._missing(word, keywords)
            elif guesses := self._guesses(word.name, keywords, 0.75 if lookup.sentence else 0.65):
                missing = Unresolved(
                    say("I find no namespace or workload {}.", name(word.name)), guesses
                )
            else:
                others.append(name(word.name))
                continue
            if missing not in lookup.unresolved:
                lookup.unresolved.append(missing)
        is_meant = lookup.targets or lookup.unresolved or (others and not lookup.sentence)
        lookup.everything = not is_meant
        if others:
            problem = say("I find no namespace or workload {}.", listed(others, 5, "or"))
            lookup.unresolved.append(Unresolved(problem))

    def _missing(self, word: _Word, keywords: Collection[str]) -> Unresolved:
        if not word.namespace:
            problem = say("I find no {} {}.", word.kind, name(word.name))
            other_kinds = [*map(str, self._find(_Word(word.name), self._namespaces))]
            return Unresolved(problem, other_kinds or self._guesses(word.name, keywords))
        if not self.is_namespace(word.namespace):
            return self._no_namespace(word)
        what = word.kind or "workload"
        problem = say("I find no {} {} in {}.", what, name(word.name), name(word.namespace))
        names = self._past.get(word.namespace, set()) | {
            workload.name.lower()
            for snapshot in self._snapshots(word.namespace)
            for workload in workloads_in(snapshot, word.namespace)
        }
        near = {word.name} & names or near_misses(word.name, names)
        choices = [Target(word.namespace, guess) for guess in near]
        elsewhere = choices or self._find(_Word(word.name), self._namespaces)
        return Unresolved(problem, [*map(str, elsewhere)])

    def _no_namespace(self, word: _Word) -> Unresolved:
        problem = say("I find no namespace {}.", name(word.namespace))
        near = near_misses(word.namespace, self._namespaces)
        return Unresolved(problem, [str(Target(guess, word.name)) for guess in near])

    def _guesses(self, word: str, keywords: Collection[str], cutoff: float = 0.65) -> list[str]:
        candidates = {*keywords, *self._namespaces, *(target.name for target in self._stuck)}
        guesses: list[str] = []
        for guess in near_misses(word, candidates, cutoff=cutoff):
            whole = guess in keywords or self.is_namespace(guess)
            guesses += [guess] if whole else map(str, self._stuck_named(guess))
        return guesses

    def _find(self, word: _Word, namespaces: Sequence[str], thorough: bool = False) -> list[Target]:
        """Unless it is thorough, it misses a running workload of a kind that is not watched."""
        found: list[Target] = []
        for namespace in namespaces:
            before = len(found)
            for snapshot in self._snapshots(namespace):
                if not (thorough or _may_have(snapshot, namespace, word.name)):
                    continue
                for workload in sorted(_owners(snapshot, namespace, word, thorough)):
                    name_ = workload.name.lower()
                    shared = len(_named(snapshot, namespace, name_, thorough)) > 1
                    if word.name == _fuller_name(workload) and not shared:
                        name_ = word.name
                    found.append(Target(namespace, name_, workload.kind.lower() * shared))
            if len(found) == before and word.name in self._past.get(namespace, ()):
                found.append(Target(namespace, word.name))
        return [*dict.fromkeys(found)]

    def _stuck_named(self, word: str) -> list[Target]:
        return sorted(target for target in self._stuck if target.name == word)

    def _snapshots(self, namespace: str) -> list[Snapshot]:
        return self._by_namespace.get(namespace, [])

    @cached_property
    def _by_namespace(self) -> dict[str, list[Snapshot]]:
        found: dict[str, list[Snapshot]] = {}
        for snapshot, audience in self._clusters:
            watched = snapshot.namespaces if snapshot.scope is None else snapshot.scope
            existing = watched & snapshot.namespaces if "Namespace" in snapshot.known else watched
            for namespace in filter(audience.may_see, existing):
                found.setdefault(namespace, []).append(snapshot)
        return found

    @cached_property
    def _namespaces(self) -> list[str]:
        return sorted({*self._by_namespace, *self._past})

    @cached_property
    def _stuck(self) -> set[Target]:
        past = {Target(place, name_) for place, names in self._past.items() for name_ in names}
        return past | {
            Target(namespace, name_)
            for namespace, snapshots in self._by_namespace.items()
            for snapshot in snapshots
            for name_ in _unsettled_workloads(snapshot, namespace)
        }


def _fuller_name(workload: Workload) -> str:
    """What an operator's workload is shown as, such as prometheus-k8s for the Prometheus k8s."""
    return "" if workload.kind in {"Pod", *CONTROLLERS} else "-".join(workload).lower()


def _kind(word: str) -> str:
    word = word.partition(".")[0]  # kubectl prints deployment.apps/web
    return _KINDS.get(word, word)


def _owners(snapshot: Snapshot, namespace: str, word: _Word, thorough: bool) -> set[Workload]:
    """The workloads that have the name, or else those that own something that has it."""
    named = _named(snapshot, namespace, word.name, thorough)
    if matching := {one for one in named if word.kind in ("", one.kind.lower())}:
        return matching
    name_, kind = word.name, word.kind
    if kind in ("", "pod"):
        if pod := snapshot.pods_by_namespace.get(namespace, {}).get((namespace, name_)):
            return {owner_chain(snapshot, pod)[-1]}
        if named:
            return named
        if gone := _GENERATED_POD.fullmatch(name_):
            name_, kind = gone[1], ""
    return {
        owners_from(snapshot, namespace, owned)[-1]
        for owned in _controllers(snapshot, namespace, name_)
        if kind in ("", owned.kind.lower())
    }


def _named(snapshot: Snapshot, namespace: str, name_: str, thorough: bool) -> set[Workload]:
    if thorough:
        return {one for one in workloads_in(snapshot, namespace) if one.name.lower() == name_}
    controllers = _controllers(snapshot, namespace, name_)
    top = {one for one in controllers if len(owners_from(snapshot, namespace, one)) == 1}
    return top | _unsettled_workloads(snapshot, namespace).get(name_, set())


def _controllers(snapshot: Snapshot, namespace: str, name_: str) -> list[Workload]:
    candidates = (Workload(kind, name_) for kind in CONTROLLERS)
    return [one for one in candidates if controller_of(snapshot, namespace, one)]


def _may_have(snapshot: Snapshot, namespace: str, name_: str) -> bool:
    """A quick test, since every word of a sentence is tried in every namespace."""
    names = _workload_names(snapshot, namespace)
    pods = snapshot.pods_by_namespace.get(namespace, ())
    return name_ in names or name_[:-6] in names or (namespace, name_) in pods


@memoized_by_namespace
def _workload_names(snapshot: Snapshot, namespace: str) -> set[str]:
    controllers = (snapshot.objects.get((type_, namespace), ()) for type_ in CONTROLLERS.values())
    return set(_unsettled_workloads(snapshot, namespace)).union(*controllers)


@memoized_by_namespace
def _unsettled_workloads(snapshot: Snapshot, namespace: str) -> dict[str, set[Workload]]:
    found: dict[str, set[Workload]] = {}
    pods = (pod for pod in snapshot.pods_in(namespace) if pod.pending or pod.deleted)
    for pod in {pod.owner or pod.name: pod for pod in pods}.values():
        workload = owner_chain(snapshot, pod)[-1]
        found.setdefault(workload.name.lower(), set()).add(workload)
    return found
