"""The types that pass from proposal to simulation to ranking."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from functools import reduce
from typing import NamedTuple

from bot.diagnosis.issue import FixKind
from bot.diagnosis.revisions import Revision
from bot.diagnosis.text import Text
from bot.model.nodes import Node, Taint
from bot.model.podspec import PodSpec


class Rank(IntEnum):
    """What a candidate gives up of its author's intent. The ranking sorts these into tiers."""

    ROLL_BACK = auto()
    RESTORE_NODE = auto()
    TYPO = auto()
    MISSING_TOLERATION = auto()
    DEADLOCK = auto()
    MORE_ROOM = auto()
    OLD_CORDON = auto()
    STOP_OLD_PODS = auto()
    SMALL_CUT = auto()
    ABANDON_ROLLOUT = auto()
    FEWER_DOMAINS = auto()
    OTHERS_CORDON = auto()
    DEEP_CUT = auto()
    FEWER_REPLICAS = auto()
    OTHER_POOL = auto()
    LOOSEN = auto()
    ANY_POOL = auto()
    OUTAGE = auto()
    FEWER_MEMBERS = auto()


@dataclass(frozen=True)
class NodeEdit:
    """One change to an existing node: the taint or the label that is given, or else an uncordon."""

    name: str
    remove_taint: Taint | None = None
    set_label: tuple[str, str] | None = None

    @property
    def is_uncordon(self) -> bool:
        return not (self.remove_taint or self.set_label)


@dataclass(frozen=True)
class Change:
    phrase: Text  # completes "Fits if you …"
    risk: Text
    edit: Callable[[PodSpec], PodSpec] | None = None  # works on a pod and on its template alike
    roll_back_to: Revision | None = None
    node_edits: tuple[NodeEdit, ...] = ()
    new_nodes: tuple[Node, ...] = ()  # those to copy
    replicas: int | None = None
    max_unavailable: int | None = None
    recreate: bool = False  # the Deployment's strategy
    new_priority_class: tuple[str, int] | None = None  # its name and value
    provable: bool = True  # not where it rests on what is not modelled, such as a cloud

    @property
    def needs_admin(self) -> bool:
        return bool(self.node_edits or self.new_nodes or self.new_priority_class)


@dataclass(frozen=True)
class Candidate:
    """A change in several strengths, such as adding 1 to 40 nodes. Step 0 is the mildest."""

    kind: FixKind
    rank: Rank
    subject: str  # tells apart two candidates of one kind
    step: Callable[[int], Change]
    steps: int = 1

    @classmethod
    def single(cls, kind: FixKind, rank: Rank, subject: str, change: Change) -> "Candidate":
        return cls(kind, rank, subject, lambda _: change)

    @property
    def identity(self) -> tuple[FixKind, str]:
        return self.kind, self.subject


def combined_edit(changes: Sequence[Change]) -> Callable[[PodSpec], PodSpec] | None:
    edits = [change.edit for change in changes if change.edit]
    return (lambda spec: reduce(lambda so_far, edit: edit(so_far), edits, spec)) if edits else None


Combination = tuple[Candidate, ...]  # candidates that are tried together


class Certainty(Enum):
    """How sure it is that a plan works."""

    PROVEN = auto()
    LIKELY = auto()  # it works in the model, but the commands or the scheduler may differ
    DELAYED = auto()  # it works once the scheduler retries the pod
    UNTRIED = auto()


class Plan(NamedTuple):
    """Changes that are made together, as one fix."""

    kinds: tuple[FixKind, ...]
    changes: Sequence[Change]
    certainty: Certainty
