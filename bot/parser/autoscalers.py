"""The events that Cluster Autoscaler and Karpenter put on a pod."""

import re
from collections.abc import Iterator
from functools import lru_cache

from bot.parser.clause_lists import PUNCTUATION, counts_first
from bot.parser.pasted_text import messages, one_line_forms
from bot.parser.patterns import pattern
from bot.parser.reasons import Clause, read_reason
from bot.parser.scaleup import Obstacle, Refusal, ScaleUp, ScaleUpOutcome
from bot.parser.verdict import Reason, ReasonClass

_CLUSTER_AUTOSCALER = "Cluster Autoscaler"
_KARPENTER = "Karpenter"

_TRIGGERED = pattern(r"pod triggered scale-up")
_NOT_TRIGGERED = pattern(r"pod didn't trigger scale-up(?: \(it wouldn't fit [a-z ]*+\))?:?")
_CLOUD_FAILED = pattern(r"associated with this pod failed: ?")
_NOMINATED = pattern(r"pod should schedule on\b:?")
_NOT_SCHEDULED = pattern(r"(?:failed to|could not) schedule pod, ?")

_GROUP = pattern(r"\{([^\s{]++) ")
_GROWTH = pattern(r" ([0-9]{1,6})->([0-9]{1,6}) ")
_NODE = pattern(r"(?<![^ ])(?:nodeclaim|machine|node)/[\w.-]*\w")
_POOL = pattern(r'(?:nodepool|provisioner)(?::? "|=)([\w.-]++)')
_TAINT = pattern(r"did not tolerate (?:taint \(taint=)?([\w./-]++)(?:=([\w.-]*+))?:")

_GROUP_OBSTACLES = {
    Obstacle.AT_MAXIMUM: pattern(r"max (?:node group size|limit) reached"),
    Obstacle.BACKOFF: pattern(r"in backoff after failed scale-up"),
    Obstacle.NOT_READY: pattern(r"not ready for scale-up"),
    Obstacle.CLUSTER_LIMIT: pattern(r"max (?:cluster|total nodes)\b|exceeded quota"),
}
# In order: the text about instance types goes on to quote requirements.
_POOL_OBSTACLES = {
    Obstacle.POOL_LIMIT: pattern(r"exceed (?:\w++ )?limits|limits have been exhausted"),
    Obstacle.DEVICE_CLAIMS: pattern(r"has dynamic resource allocation requirements"),
    Obstacle.TAINT: pattern(r"did not tolerate"),
    Obstacle.TOPOLOGY: pattern(r"unsatisfiable topology constraint"),
    Obstacle.NO_INSTANCE_TYPE: pattern(r"no instance type|filtered out all available instance"),
    Obstacle.REQUIREMENTS: pattern(
        r"incompatible (?:\w++ )?requirements|does not have known values|\bkey \S++(?<=,) "
    ),
}


@lru_cache(maxsize=256)
def parse_scale_up(message: str) -> ScaleUp | None:
    """Read an autoscaler's message, or the last of several. None when there is none."""
    for wrapped in reversed(messages(message)):
        if candidates := list(filter(None, map(read_scale_up, one_line_forms(wrapped)))):
            return max(candidates, key=_recognised_fields)
    return None


def read_scale_up(message: str) -> ScaleUp | None:
    """Read one message that is already on one line."""
    if (rest := _after(_TRIGGERED, message)) is not None:
        # On GCE a group is named by its URL.
        groups = tuple(group.rpartition("/")[2] for group in _GROUP.findall(rest))
        nodes = sum(max(0, int(new) - int(old)) for old, new in _GROWTH.findall(rest))
        return ScaleUp(_CLUSTER_AUTOSCALER, ScaleUpOutcome.COMING, groups, nodes=nodes)
    if (rest := _after(_NOT_TRIGGERED, message)) is not None:
        refusals = tuple(map(_group_refusal, counts_first(rest)))
        return ScaleUp(_CLUSTER_AUTOSCALER, ScaleUpOutcome.REFUSED, refusals=refusals)
    if (rest := _after(_CLOUD_FAILED, message)) is not None:
        failure = Refusal(Obstacle.CLOUD, rest.partition(". Pod is at risk")[0].strip(PUNCTUATION))
        return ScaleUp(_CLUSTER_AUTOSCALER, ScaleUpOutcome.FAILED, refusals=(failure,))
    if (rest := _after(_NOMINATED, message)) is not None:
        return ScaleUp(_KARPENTER, ScaleUpOutcome.COMING, tuple(_NODE.findall(rest)))
    if (rest := _after(_NOT_SCHEDULED, message)) is not None:
        return ScaleUp(_KARPENTER, ScaleUpOutcome.REFUSED, refusals=tuple(_pool_refusals(rest)))
    return None


def _after(opening: re.Pattern[str], message: str) -> str | None:
    found = opening.search(message)
    return message[found.end() :] if found else None


def _group_refusal(clause: Clause) -> Refusal:
    obstacle = _obstacle(_GROUP_OBSTACLES, clause.text)
    if obstacle is Obstacle.OTHER and (reason := read_reason(clause)).recognised:
        return Refusal(Obstacle.WOULD_NOT_FIT, clause.raw, clause.number, reason=reason)
    return Refusal(obstacle, clause.raw, clause.number)


def _pool_refusals(text: str) -> Iterator[Refusal]:
    tainted_pool = None
    for raw in filter(None, (part.strip(PUNCTUATION) for part in text.split("; "))):
        obstacle = _obstacle(_POOL_OBSTACLES, raw)
        pool = named[1] if (named := _POOL.search(raw)) else None
        # A pool's further taints follow as parts of their own, without its name.
        tainted_pool = (pool or tainted_pool) if obstacle is Obstacle.TAINT else None
        reason = _taint(raw) if obstacle is Obstacle.TAINT else None
        yield Refusal(obstacle, raw, pool=pool or tainted_pool, reason=reason)


def _taint(raw: str) -> Reason:
    key, value = taint.groups() if (taint := _TAINT.search(raw)) else (None, None)
    return Reason(ReasonClass.UNTOLERATED_TAINT, 0, raw, taint_key=key, taint_value=value or None)


def _obstacle(wordings: dict[Obstacle, re.Pattern[str]], text: str) -> Obstacle:
    found = (obstacle for obstacle, wording in wordings.items() if wording.search(text))
    return next(found, Obstacle.OTHER)


def _recognised_fields(scale_up: ScaleUp) -> int:
    """Counts the recognised fields, to choose between ways of unwrapping pasted text."""
    known = [refusal for refusal in scale_up.refusals if refusal.obstacle is not Obstacle.OTHER]
    return len(scale_up.targets) + len(known)
