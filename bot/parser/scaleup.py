"""The types of a parsed autoscaler message."""

from dataclasses import dataclass, field
from enum import StrEnum, auto

from bot.parser.verdict import Reason


class ScaleUpOutcome(StrEnum):
    COMING = auto()
    REFUSED = auto()
    FAILED = auto()


class Obstacle(StrEnum):
    AT_MAXIMUM = auto()
    BACKOFF = auto()
    NOT_READY = auto()
    CLUSTER_LIMIT = auto()
    POOL_LIMIT = auto()
    NO_INSTANCE_TYPE = auto()
    TAINT = auto()
    REQUIREMENTS = auto()
    TOPOLOGY = auto()
    DEVICE_CLAIMS = auto()
    CLOUD = auto()
    WOULD_NOT_FIT = auto()  # a scheduler's clause, applied to a node group
    OTHER = auto()


@dataclass(frozen=True, slots=True)
class Refusal:
    obstacle: Obstacle
    raw: str
    groups: int = 0  # how many node groups; 0 when unstated
    pool: str | None = None
    reason: Reason | None = None  # the clause for WOULD_NOT_FIT, the taint for TAINT


@dataclass(frozen=True, slots=True)
class ScaleUp:
    autoscaler: str
    outcome: ScaleUpOutcome
    targets: tuple[str, ...] = ()  # the growing groups, or Karpenter's node claims and nodes
    refusals: tuple[Refusal, ...] = ()
    nodes: int = field(default=0, compare=False)  # how many are coming; 0 when unstated
