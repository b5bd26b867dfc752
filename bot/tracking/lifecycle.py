"""How an issue is acknowledged, comes back and ends. Pure: time is passed in."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from msgspec.structs import replace

from bot.diagnosis import Cause, Issue, Severity, SuppressionReason, resolution_of
from bot.diagnosis.context import DEADLINE
from bot.tracking import backlog, stories
from bot.tracking.cluster_view import ClusterView, Issues
from bot.tracking.records import Ack, Changes, Episode, IssueKey, Reason, State

_LONGEST_PASS = timedelta(minutes=1)  # by so much, a click can know more than the last pass did


@dataclass(frozen=True)
class Delays:
    """How long the bot waits before it reminds, resolves or announces."""

    remind: timedelta = timedelta(hours=4)
    ack: timedelta = timedelta(days=1)
    resolve: timedelta = timedelta(minutes=1)
    scale_up: timedelta = timedelta(minutes=15)
    queue: timedelta = timedelta(hours=1)
    blind: timedelta = timedelta(minutes=5)
    # A node that joins is unready at first, which changes the cause for a moment.
    new_cause: timedelta = timedelta(minutes=5)
    grace: timedelta = timedelta(minutes=5)  # before an issue counts in the history


def is_past_grace(issue: Issue, grace: timedelta, delays: Delays, now: datetime) -> bool:
    if issue.hold in backlog.NEVER_ANNOUNCED:
        return False
    if issue.hold is SuppressionReason.QUEUED:
        grace = max(grace, delays.queue)
    elif issue.hold is SuppressionReason.SCALING_UP or issue.cause is Cause.IN_PROGRESS:
        # Starting on the node that has just arrived is the last step of a scale-up.
        grace = max(grace, delays.scale_up)
    return now - issue.since >= grace


def acknowledge(
    subject: Issue | Episode, key: IssueKey, user: str, now: datetime, lasting: timedelta
) -> Ack:
    """Returns an Ack of the issue, or of its episode while none of its pods is stuck."""
    ack = Ack(key, user, now, now + lasting, subject.stuck, level=subject.level)
    if isinstance(subject, Episode):
        return replace(ack, cause=subject.cause)
    return replace(ack, running=subject.running, cause=_known_cause(subject))


def active_ack(state: State, key: IssueKey, issue: Issue | None, now: datetime) -> Ack | None:
    ack = state.acks.get(key)
    return None if not ack or _end_reason(ack, issue, now) else ack


def episode_for(state: State, key: IssueKey, issue: Issue, now: datetime) -> Episode:
    return state.open_episodes.get(key) or Episode(
        _episode_id(key, now), key, issue.since, issue.stuck, _known_cause(issue)
    )


def advance(state: State, view: ClusterView, issues: Issues, delays: Delays) -> Changes:
    """Brings one cluster's episodes and acknowledgements up to date."""
    changes, now = Changes(), view.now
    # An issue can be acknowledged before any digest names it, and that has to end too.
    unannounced = [
        Episode(_episode_id(key, now), key, ack.at, ack.stuck, ack.cause)
        for key, ack in state.acks.items()
        if key not in state.open_episodes
    ]
    unannounced += [
        episode_for(state, key, issue, now)
        for key, issue in (issues.items() if view.current else ())
        if key not in state.open_episodes
        and key not in state.acks
        and is_past_grace(issue, delays.grace, delays, now)
    ]
    incidents = stories.incident_ids(issues.values())
    for old in (*state.episodes.values(), *unannounced):
        key = old.issue
        if old.fate or key.cluster != view.cluster.key:
            continue
        # A cluster that is only half read can show another cause than the true one.
        issue, ack = issues.get(key) if view.current else None, state.acks.get(key)
        new = _observed(old, issue, view, delays)
        new = stories.brought_up_to_date(new, issue, state, incidents, now)
        ended = _end_reason(ack, issue, now) or _changed(ack, old, new, now) if ack else None
        if ended:
            new = replace(new, back=(ended, now))
        if ack and ended is Reason.WORSE and (_escalated(ack, issue, now) or _relapsed(old, new)):
            new = replace(new, escalated=now)
        if ack and not new.acknowledged:
            new = replace(new, acknowledged=ack.at)
        if ack and (ended or new.fate):
            changes.drop.append(ack)
        if new != state.episodes.get(new.id):
            changes.put.append(new)
    return changes


def _observed(episode: Episode, issue: Issue | None, view: ClusterView, delays: Delays) -> Episode:
    key = episode.issue
    if not view.current:
        return episode
    if not view.watches(key.namespace):
        return replace(episode, clear_since=None)
    if issue and not _is_normal_startup(issue, view.now, delays):
        seen = replace(
            episode,
            since=min(episode.since, issue.since),
            stuck=issue.stuck,
            clear_since=None,
            unread=view.unread,
        )
        seen = _with_level(seen, issue, view.now, delays)
        seen = _with_cause(seen, _known_cause(issue), view.now, delays)
        seen = backlog.with_baseline(seen, issue, view.now, episode.cause not in (None, seen.cause))
        is_back = episode.baseline and seen.revived != episode.revived
        return replace(seen, back=(Reason.WORSE, view.now)) if is_back else seen
    if episode.unread is not None and view.unread - episode.unread:
        # It may only show in a kind that is now forbidden, as a quota's refusal does.
        return replace(episode, clear_since=None)
    clear_since = episode.clear_since or view.now
    # The time that a watch has been silent does not count: a relapse would not have been heard.
    over = max(view.now - view.health.silence, clear_since) - clear_since >= delays.resolve
    ending = resolution_of(view.snapshot, key.namespace, key.workload) if over else None
    return replace(episode, clear_since=clear_since, fate=ending)


def _is_normal_startup(issue: Issue, now: datetime, delays: Delays) -> bool:
    """A busy workload always has some pod that is just starting."""
    fresh = now - issue.since < delays.resolve
    return issue.cause is Cause.IN_PROGRESS and issue.running > 0 and fresh


def _is_starting_in_time(issue: Issue, now: datetime) -> bool:
    """Pods that start are no news, until they hang."""
    return issue.cause is Cause.IN_PROGRESS and now - issue.since <= DEADLINE


def _with_level(episode: Episode, issue: Issue, now: datetime, delays: Delays) -> Episode:
    if episode.level and _is_starting_in_time(issue, now):
        return episode
    episode = replace(episode, level=issue.level)
    if not (episode.told or is_past_grace(issue, delays.grace, delays, now)):
        return episode
    if episode.peak and episode.peak.rank <= issue.level.rank:
        return episode
    escalated = now if episode.peak and issue.level is Severity.CRITICAL else episode.escalated
    return replace(episode, peak=issue.level, escalated=escalated)


def _with_cause(episode: Episode, cause: Cause | None, now: datetime, delays: Delays) -> Episode:
    if cause is None:
        return episode
    since = episode.turning[1] if episode.turning and episode.turning[0] is cause else now
    if episode.cause in {None, cause} or now - since >= delays.new_cause:
        return replace(episode, cause=cause, turning=None)
    return replace(episode, turning=(cause, since))


def _changed(ack: Ack, old: Episode, new: Episode, now: datetime) -> Reason | None:
    # It was critical when it was snoozed, got better, and is critical again.
    if _relapsed(old, new) and now - ack.at > _LONGEST_PASS:
        return Reason.WORSE
    changed = old.cause and new.cause not in {old.cause, ack.cause}
    return Reason.CAUSE_CHANGED if changed and not ack.snooze else None


def _end_reason(ack: Ack, issue: Issue | None, now: datetime) -> Reason | None:
    if now >= ack.until:
        return Reason.SNOOZE_ENDED if ack.snooze else Reason.ACK_EXPIRED
    if now < ack.at:  # It came during this pass, and so was given on a later view of the issue.
        return None
    if _escalated(ack, issue, now):
        return Reason.WORSE
    if ack.snooze or not issue or issue.cause is Cause.IN_PROGRESS:
        return None
    worse = backlog.has_grown(issue.stuck, ack.stuck) or backlog.has_gone_down(issue, ack.running)
    return Reason.WORSE if worse else None


def _escalated(ack: Ack, issue: Issue | None, now: datetime) -> bool:
    if not issue or issue.level is not Severity.CRITICAL or _is_starting_in_time(issue, now):
        return False
    if ack.level is None:  # The first release stored only how many pods ran.
        return ack.running > 0 and not issue.running
    return ack.level is not Severity.CRITICAL


def _relapsed(old: Episode, new: Episode) -> bool:
    return new.level is Severity.CRITICAL and old.level not in (None, Severity.CRITICAL)


def _known_cause(issue: Issue) -> Cause | None:
    return None if issue.cause in {Cause.IN_PROGRESS, Cause.UNKNOWN} else issue.cause


def _episode_id(key: IssueKey, now: datetime) -> str:
    return f"{key.id}-{int(now.timestamp() * 1000):x}"
