"""Diagnoses a snapshot: the stuck workloads, their causes and fixes, as marked-up text."""

from bot.diagnosis.audience import Audience
from bot.diagnosis.find_issues import diagnose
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

__all__ = [
    "Audience",
    "Cause",
    "ChangeKind",
    "Fix",
    "FixKind",
    "FixOwner",
    "Holder",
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
    "resolution_of",
    "workloads_in",
]
