"""Who may see which namespaces."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from bot.diagnosis import Audience
from bot.tracking.sight import Place, Sight

EVERYONE = "*"


def channel_reference(typed: str) -> str:
    """An id as it is, and a name as #name."""
    typed = typed.strip()
    if not typed or re.fullmatch(r"[CGD][A-Z0-9]+", typed):
        return typed
    return "#" + typed.lstrip("#").lower()


@dataclass(frozen=True)
class Scope:
    """Every part that is given must match."""

    namespaces: tuple[str, ...] = ()  # globs
    labels: Mapping[str, str] = field(default_factory=dict)
    clusters: tuple[str, ...] = ()

    def covers_cluster(self, name: str) -> bool:
        return not self.clusters or name.lower() in self.clusters

    def covers(self, place: Place) -> bool:
        return (
            self.covers_cluster(place.cluster_name)
            and any(fnmatchcase(place.namespace, glob) for glob in self.namespaces or ["*"])
            and self.labels.items() <= place.labels.items()
        )


class Reader(NamedTuple):
    """A user in a channel, or without a user, everyone in it."""

    channel: frozenset[str]  # its id and its #name, as far as they are known
    user: str | None = None

    @property
    def in_public(self) -> "Reader":
        return Reader(self.channel)


@dataclass(frozen=True)
class Rule:
    scope: Scope
    channels: frozenset[str] = frozenset()
    users: frozenset[str] = frozenset()

    def admits(self, reader: Reader) -> bool:
        return bool(self.channels & reader.channel or self.users & {reader.user, EVERYONE})


@dataclass(frozen=True)
class Access:
    rules: tuple[Rule, ...] = ()
    hide_nodes: bool = False

    def admits(self, reader: Reader, cluster_name: str) -> bool:
        """Whether the reader may know of the cluster at all."""
        return any(scope.covers_cluster(cluster_name) for scope in self._scopes(reader))

    def audience(self, reader: Reader, sight: Sight) -> Audience:
        scopes = self._scopes(reader)

        @cache
        def may_see(namespace: str) -> bool:
            return any(scope.covers(sight.place(namespace)) for scope in scopes)

        return Audience(may_see, self.hide_nodes)

    def _scopes(self, reader: Reader) -> list[Scope]:
        if not self.rules:
            return [Scope()]
        return [rule.scope for rule in self.rules if rule.admits(reader)]
