"""Which issues are long-standing: no worse than a week ago. Pure: time is passed in."""

import dataclasses
from collections.abc import Iterator
from datetime import datetime, timedelta

from msgspec.structs import replace

from bot.diagnosis import Cause, Fix, Issue, SuppressionReason
from bot.tracking.records import Baseline, Episode

LONG_STANDING = timedelta(weeks=1)
NEVER_ANNOUNCED = {SuppressionReason.IGNORED, SuppressionReason.PLACEHOLDER}


def is_long_standing(episode: Episode | None, issue: Issue, now: datetime) -> bool:
    baseline = _baseline(episode.baseline if episode else None, issue, now)
    return now - baseline.since >= LONG_STANDING and issue.hold not in NEVER_ANNOUNCED


def retiring_first(issue: Issue) -> Issue:
    """Leads with the ways to delete, suspend or ignore it, since nobody seems to miss it."""

    def fixes() -> Iterator[Fix]:
        yield from issue.long_standing_fixes()
        yield from issue.fixes()

    return dataclasses.replace(issue, fixes=fixes)


def was_long_standing(episode: Episode, at: datetime) -> bool:
    return at - (episode.baseline or episode).since >= LONG_STANDING


def with_baseline(episode: Episode, issue: Issue, now: datetime, new_cause: bool) -> Episode:
    """A new cause wakes no long-standing issue, or every outage would page for all of them."""
    baseline, was_old = _baseline(episode.baseline, issue, now), was_long_standing(episode, now)
    if new_cause and not was_old:
        baseline = replace(baseline, since=now)
    is_live_again = was_old and now - baseline.since < LONG_STANDING
    revived = baseline.since if is_live_again else episode.revived
    return replace(episode, baseline=baseline, revived=revived)


def has_grown(stuck: int, before: int) -> bool:
    """Doubling alone is too little: one pod becomes two in any rollout."""
    return stuck >= max(2 * before, before + 3)


def has_gone_down(issue: Issue, running_before: int) -> bool:
    meant_to_end = issue.workload.kind in {"Job", "CronJob"}
    return bool(running_before and not issue.running and not meant_to_end)


def _baseline(old: Baseline | None, issue: Issue, now: datetime) -> Baseline:
    piles_up = issue.workload.kind == "CronJob"  # Its runs grow in number while nothing changes.
    if old is None:
        # One pod that has been stuck for months must not hide that the rest have just joined it.
        since = (
            issue.since if piles_up or not issue.pods else issue.pods[len(issue.pods) // 2].since
        )
        return Baseline(since, issue.stuck, issue.running > 0, issue.level)
    if issue.cause is Cause.IN_PROGRESS:
        return old
    grew = has_grown(issue.stuck, old.stuck) and not piles_up
    if grew or has_gone_down(issue, old.running) or issue.level.rank < old.level.rank:
        return Baseline(now, issue.stuck, issue.running > 0, issue.level)
    return Baseline(old.since, min(old.stuck, issue.stuck), issue.running > 0, issue.level)
