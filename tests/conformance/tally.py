"""The figures of a run."""

import re
from collections import Counter

_REMEDIES = {
    "tolerate": r"tolerate ",
    "correct a typo": r"correct the|spread by|look in the namespace",
    "uncordon": r"uncordon ",
    "add nodes": r"add \d+ node",
    "lower a request": r"lower the",
    "fewer replicas": r"in place of",
    "relax a rule": r"a preference|stop requiring|drop host port",
    "unblock a rollout": r"maxUnavailable",
}


def summary(hearings):
    pasted = [each for each in hearings if each.pasted]
    remedies = [_remedies_in(each.pasted) for each in pasted]
    figures = {
        "clusters": len(hearings),
        "with a stuck pod": sum(bool(each.comparisons) for each in hearings),
        "verdicts compared": sum(each.comparisons for each in hearings),
        "clusters by reason": _listed(reason for each in hearings for reason in each.reasons),
        "with the subject stuck": sum(bool(each.kind) for each in hearings),
        "fixes pasted": len(pasted),
        "of several remedies": sum(len(each) > 1 for each in remedies),
        "by remedy": _listed(remedy for each in remedies for remedy in each),
        "by kind": _listed(each.kind for each in pasted),
        "failures": sum(len(each.faults) for each in hearings),
    }
    return "\n".join(f"  {name}: {figure}" for name, figure in figures.items())


def _remedies_in(fix):
    return [name for name, words in _REMEDIES.items() if re.search(words, fix)]


def _listed(items):
    return ", ".join(f"{item} {count}" for item, count in Counter(items).most_common())
