"""Diagnoses a snapshot: the stuck workloads, their causes and fixes, as marked-up text."""

from bot.diagnosis.audience import Audience
from bot.diagnosis.find_issues import diagnose
from bot.diagnosis.incidents import Incident, incidents_among
from bot.diagnosis.issue import (
    Cause,
    ChangeKind,
    Fix,
    FixKind,
    FixOwner,
    Holder,
    Issue,
    NodeReport,
    RecentChange,
    Resolution,
    Severity,
    SharedCause,
    SuppressionReason,
    Tier,
    Workload,
)
from bot.diagnosis.owners import resolution_of, workloads_in
from bot.diagnosis.policy import Policy
from bot.diagnosis.remarks import remarks_on

__all__ = [
    "Audience",
    "Cause",
    "ChangeKind",
    "Fix",
    "FixKind",
    "FixOwner",
    "Holder",
    "Incident",
    "Issue",
    "NodeReport",
    "Policy",
    "RecentChange",
    "Resolution",
    "Severity",
    "SharedCause",
    "SuppressionReason",
    "Tier",
    "Workload",
    "diagnose",
    "incidents_among",
    "remarks_on",
    "resolution_of",
    "workloads_in",
]
