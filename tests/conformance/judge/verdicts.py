"""Pastes each case's first fix, and judges it by what becomes of the cluster."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from tests.conformance.deletions import gone, unnamed_deletions
from tests.conformance.judge import staging
from tests.conformance.judge.cases import Case
from tests.conformance.judge.intent import (
    departures,
    is_partitioned,
    is_updated_on_delete,
    of_kind,
    pod_departures,
    pod_spec_of,
)
from tests.conformance.judge.staging import belongs_to, own
from tests.conformance.steady_state import runs, verdict_on

MENDED, HARMED = "mended", "harmed"
NO_ANSWER, NO_COMMAND, COMMAND_FAILED = "no answer", "no command", "command failed"
STILL_STUCK, NOT_AS_MEANT, NOT_STAGED = "still stuck", "not as meant", "not staged"

# Nothing says that a fix has failed for good. Every retry here comes within two seconds.
_QUIET_SECONDS = 8


class NoAnswerError(Exception):
    pass


@dataclass
class Verdict:
    case: Case
    outcome: str
    reasons: list = field(default_factory=list)
    issue: dict | None = None
    objects: list = field(default_factory=list)  # the cluster when it was asked about

    @property
    def fix(self):
        return next(iter(self.issue["fixes"]), None) if self.issue else None

    @property
    def commands(self):
        return self.fix["commands"] if self.fix else []


def judge(cluster, cases, explain):
    """Yields a verdict on each case. `explain` gives the JSON issues of a list of namespaces.

    The cases share their nodes. Whichever could affect another is staged again, alone.
    """
    try:
        staging.stage(cluster, cases)
        before = cluster.objects()
        asked = [*before, *cluster.list("Namespace"), *cluster.list("Event")]
        issues = explain([case.namespace for case in cases])
    except staging.NotStagedError as error:
        yield from (Verdict(case, NOT_STAGED, [str(error)]) for case in error.cases)
        again = [[case for case in cases if case not in error.cases]]
    except NoAnswerError as error:
        again = [cases[::2], cases[1::2]] if len(cases) > 1 else []
        if not again:
            yield Verdict(cases[0], NO_ANSWER, [str(error)], objects=asked)
    else:
        verdicts = [_answered(case, issues, asked) for case in cases]
        together = [one for one in verdicts if len(cases) == 1 or _stays_in_namespace(one)]
        _try_fixes(cluster, [one for one in together if one.commands], before)
        yield from together
        again = [[one.case] for one in verdicts if one not in together]
    for some in filter(None, again):
        yield from judge(cluster, some, explain)


def _answered(case, issues, objects):
    about = [issue for issue in issues if issue["namespace"] == case.namespace]
    return Verdict(case, NO_COMMAND if about else NO_ANSWER, [], next(iter(about), None), objects)


def _stays_in_namespace(verdict):
    namespace = rf"(-n|--namespace)[ =]{verdict.case.namespace}\b"
    return all(re.search(namespace, line) for line in verdict.commands)


def _try_fixes(cluster, verdicts, before):
    def paste(verdict):
        """As in a terminal, a line that fails does not stop the next."""
        errors = []
        for line in verdict.commands:
            try:
                cluster.shell(line)
            except RuntimeError as error:
                errors.append(str(error))
        return errors

    with ThreadPoolExecutor(4) as pool:
        errors = list(pool.map(paste, verdicts))
    found = _wait_for_outcomes(cluster, [verdict.case for verdict in verdicts])
    after = cluster.objects()
    for verdict, failed in zip(verdicts, errors, strict=True):
        harm = _harm(verdict, before, after)
        outcome, reasons = _outcome(verdict.case, found[verdict.case.namespace])
        verdict.outcome = HARMED if harm else COMMAND_FAILED if failed else outcome
        verdict.reasons = [*harm, *failed, *reasons]


def _wait_for_outcomes(cluster, cases):
    """Waits until every case is mended, or those that are not have stopped changing."""
    last, changed_at, retried_at = None, 0, 0

    def is_over():
        nonlocal last, changed_at, retried_at
        found, now = staging.observe(cluster), time.monotonic()
        waiting = [case for case in cases if _outcome(case, found[case.namespace])[0] != MENDED]
        objects = [made for case in waiting for made in found[case.namespace]]
        if (current := staging.versions(objects)) != last:
            last, changed_at = current, now
        if now > retried_at + 2:
            retried_at = now
            staging.retry_refused(cluster, objects)
        return found if not waiting or now > min(changed_at + _QUIET_SECONDS, deadline) else None

    deadline = time.monotonic() + 90
    return cluster.wait_for(is_over, 120, staging.POLL)


def _outcome(case, objects):
    pods, workloads = own(case, "Pod", objects), own(case, case.kind, objects)
    if not workloads or not staging.is_at_rest(case, objects):
        return STILL_STUCK, _why_stuck(pods, objects)
    # A fix may make a Job or a pod anew under another name.
    workload = max(workloads, key=lambda made: made["metadata"]["creationTimestamp"])
    differing = departures(case.meant, workload, case.cluster)
    differing += [one for pod in pods for one in pod_departures(case.meant, pod, case.cluster)]
    for meant in filter(case.has_slip_in, case.surroundings):
        name = meant["metadata"]["name"]
        found = [one for one in of_kind(meant["kind"], objects) if one["metadata"]["name"] == name]
        differing += departures(meant, found[0], case.cluster) if found else [f"{name} is gone"]
    # Going back to the last revision is right only if the new one holds the slip.
    may_run = [case.meant, *([case.previous] if case.has_slip_in(case.meant) else [])]
    if _images(workload) not in [_images(one) for one in may_run if one]:
        differing.append("image")
    if differing:
        return NOT_AS_MEANT, [f"It differs in: {', '.join(dict.fromkeys(differing))}"]
    keeps_old = is_updated_on_delete(case.meant) or is_partitioned(case.meant)
    is_rolled_out = keeps_old or all(_images(pod) == _images(workload) for pod in pods)
    if not (is_rolled_out and staging.all_replicas_run(case, objects)):
        return STILL_STUCK, _why_stuck(pods, objects)
    return MENDED, []


def _images(made):
    return [container["image"] for container in pod_spec_of(made)["containers"]]


def _why_stuck(pods, objects):
    refusals = sorted(of_kind("Event", objects), key=lambda event: event["lastTimestamp"] or "")
    messages = [*filter(None, map(verdict_on, pods)), *(one["message"] for one in refusals[-1:])]
    return [f"{sum(map(runs, pods))} of its {len(pods)} pods run.", *messages[:1]]


def _harm(verdict, before, after):
    case, fix = verdict.case, verdict.fix

    def is_in_reach(made):
        return made["metadata"].get("namespace") in {case.namespace, "kube-system", None}

    def is_to_mend(made):
        is_empty = made["kind"] == "PersistentVolumeClaim" and "volumeName" not in made["spec"]
        is_members = is_empty and made["metadata"].get("labels", {}).get("app") == case.name
        return belongs_to(case, made) or case.has_slip_in(made) or is_members

    before = [*filter(is_in_reach, before)]
    others = [made for made in before if not is_to_mend(made)]
    now = {made["metadata"]["uid"]: _content(made) for made in after}
    deleted = [_title(made) for made in gone(before, after) if made in others]
    said = " ".join([fix["summary"], fix["risk"], *fix["commands"]])
    deleted += unnamed_deletions(before, after, said)
    changed = [
        _title(made)
        for made in others
        if now.get(made["metadata"]["uid"], _content(made)) != _content(made)
    ]
    return [
        f"It {verb} {', '.join(dict.fromkeys(titles))}."
        for verb, titles in (("deleted", deleted), ("changed", changed))
        if titles
    ]


def _content(made):
    content = {key: value for key, value in made.items() if key not in {"metadata", "status"}}
    if made["kind"] == "PersistentVolumeClaim":  # It is bound once its pod is placed.
        content["spec"] = made["spec"] | {"volumeName": None}
    return content, made["metadata"].get("labels")


def _title(made):
    return f"{made['kind']}/{made['metadata']['name']}"
