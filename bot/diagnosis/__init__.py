"""Snapshot in, issues out: causes, fixes, and their wording as neutral marked-up text."""

from bot.diagnosis.audience import Audience
from bot.diagnosis.examine import diagnose
from bot.diagnosis.issue import (
    Cause,
    Fate,
    Fix,
    FixKind,
    Hold,
    Issue,
    NodeReport,
    Owner,
    Root,
    Workload,
)
from bot.diagnosis.owners import fate, workloads_in
from bot.diagnosis.policy import Policy

__all__ = [
    "Audience",
    "Cause",
    "Fate",
    "Fix",
    "FixKind",
    "Hold",
    "Issue",
    "NodeReport",
    "Owner",
    "Policy",
    "Root",
    "Workload",
    "diagnose",
    "fate",
    "workloads_in",
]
