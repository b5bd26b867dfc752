"""The steps that fixes are made of."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

from bot.diagnosis.issue import FixKind
from bot.diagnosis.text import Text
from bot.model.nodes import Node
from bot.model.podspec import PodSpec


class Rank(IntEnum):
    """How likely it is that the author meant this. The lowest comes first."""

    TYPO = 0
    MISSING_TOLERATION = 1
    UNBLOCK = 2
    MORE_ROOM = 3
    ASK_FOR_LESS = 4
    FEWER_REPLICAS = 5
    OTHER_POOL = 6
    LOOSEN = 7
    ANY_POOL = 8
    FEWER_MEMBERS = 9


@dataclass(frozen=True)
class Change:
    phrase: Text  # completes "Fits if you …"
    risk: Text
    edit: Callable[[PodSpec], PodSpec] | None = None  # works on a pod and on its template alike
    uncordon: tuple[str, ...] = ()
    new_nodes: tuple[Node, ...] = ()  # those to copy
    replicas: int | None = None
    max_unavailable: int | None = None

    @property
    def needs_admin(self) -> bool:
        return bool(self.uncordon or self.new_nodes)


@dataclass(frozen=True)
class Remedy:
    """A change in several strengths, such as adding 1 to 5 nodes. Step 0 is the mildest."""

    kind: FixKind
    rank: Rank
    subject: str  # tells apart two remedies of one kind
    step: Callable[[int], Change]
    steps: int = 1

    @classmethod
    def single(cls, kind: FixKind, rank: Rank, subject: str, change: Change) -> "Remedy":
        return cls(kind, rank, subject, lambda _: change)

    @property
    def identity(self) -> tuple[FixKind, str]:
        return self.kind, self.subject
