"""What the demo shows besides its recorded cluster: an alert and a history, both made up."""

import random
from datetime import datetime, timedelta

from bot.demo.blocks import Json
from bot.diagnosis import Cause, Severity
from bot.model import Snapshot
from bot.tracking.past_issues import PastIssue
from bot.tracking.records import HOME

# A workload, its usual trouble, and how many days ago each of its issues ended.
_PAST = [
    ("shop", "Deployment", "checkout", Cause.RESOURCES, Severity.WARNING, (1, 4, 9)),
    ("shop", "Job", "trainer", Cause.TAINT, Severity.INFO, (8, 11)),
    ("shop", "StatefulSet", "search", Cause.VOLUME, Severity.CRITICAL, (12,)),
    ("data", "Job", "etl", Cause.QUEUED, Severity.INFO, (2, 3, 5, 10)),
    ("platform", "Deployment", "gateway", Cause.NODE_TROUBLE, Severity.CRITICAL, (6, 13)),
]


def past_issues(now: datetime) -> list[PastIssue]:
    minutes = random.Random(1).randint
    issues = [
        PastIssue(
            HOME,
            namespace,
            kind,
            name,
            cause,
            severity,
            int((now - timedelta(day)).timestamp()),
            60 * minutes(30, 200),
            60 * minutes(3, 25),
        )
        for namespace, kind, name, cause, severity, days in _PAST
        for day in days
    ]
    return sorted(issues, key=lambda issue: issue.ended)


def alert(snapshot: Snapshot) -> Json:
    """The attachment that Alertmanager's default template gives: label values, without names."""
    pod = next(pod for pod in snapshot.unscheduled_pods() if pod.name.startswith("thumbnails"))
    title = f"[FIRING:1] KubePodNotReady {pod.namespace} ({pod.name} monitoring/k8s warning)"
    return {"title": title, "fallback": title, "text": "", "color": "danger"}
