"""Kueue's message on a Workload that it has not admitted."""

import re

from bot.parser.verdict import Variant

_OBSTACLES = [
    (Variant.QUEUE_MISSING, r"(?:Local|Cluster)Queue \S+ doesn't exist"),
    (Variant.QUEUE_INACTIVE, r"(?:Local|Cluster)Queue \S+ is (?:inactive|stopped)"),
    (Variant.QUEUE_NAMESPACE, r"namespace doesn't match ClusterQueue selector"),
    (Variant.QUEUE_TOO_SMALL, r"resource \S+ unavailable in ClusterQueue"),
]
_FLAVOR = r"flavor ([^\s,;]{1,253})"
_IN_USE = re.compile(
    rf"insufficient unused quota (?:in cohort )?for \S{{1,317}} in {_FLAVOR}", re.I
)
_TOO_SMALL = re.compile(rf"insufficient quota for \S{{1,317}} in {_FLAVOR}", re.I)
_UNSUITABLE = re.compile(
    rf"untolerated taint .{{1,500}}? in {_FLAVOR}"
    rf"|{_FLAVOR} (?:doesn't match node affinity|not found)",
    re.I,
)
# Kueue prints a taint as Go prints a struct: its key, value, effect and time.
_GO_TAINT = re.compile(r"(?<=taint )\{([\w./-]{1,317}) (?:([\w.-]{0,63}) )?(No\w+) [^{}]{1,60}\}")
_TAINT = re.compile(rf"untolerated taint ([\w./-]{{1,317}})=?([\w.-]{{0,63}}):(\w+) in {_FLAVOR}")
_NO_PLACE = re.compile(r'topology "[^"]*" (?:doesn.t allow to fit any|allows to fit only)')
_INVALID = re.compile("resources? validation failed|didn.t satisfy LimitRange constraints")
_LONGEST = 32_768  # a condition's message


def read_admission(message: str) -> Variant | None:
    """Variant.QUEUE if waiting can help, another if it cannot, and None for others' messages."""
    message = " ".join(message[:_LONGEST].replace("’", "'").split())
    for variant, wording in _OBSTACLES:
        if re.search(wording, message, re.I):
            return variant
    # Kueue gives its reasons for every flavor, and one that is merely in use is enough.
    too_small = set(_TOO_SMALL.findall(message))
    if set(_IN_USE.findall(message)) - too_small:
        return Variant.QUEUE
    if too_small:
        return Variant.QUEUE_TOO_SMALL
    return Variant.QUEUE_FLAVOR if _UNSUITABLE.search(message) else None


def with_readable_taints(message: str) -> str:
    """The message with its taints as kubectl spells them."""
    return _GO_TAINT.sub(
        lambda found: f"{'='.join(filter(None, found.group(1, 2)))}:{found[3]}", message
    )


def read_taints(message: str) -> list[tuple[str, str, str, str]]:
    """Each flavor that refuses the pods for a taint, with the taint's key, value and effect."""
    found = _TAINT.findall(with_readable_taints(message))
    return [(flavor, key, value, effect) for key, value, effect, flavor in found]


def lacks_place(message: str) -> bool:
    """Whether topology-aware scheduling found no room for the pods on the nodes."""
    return bool(_NO_PLACE.search(message))


def has_invalid_resources(message: str) -> bool:
    """Whether the pods ask for what the API server would refuse, so that no quota was sought."""
    return bool(_INVALID.search(message))
