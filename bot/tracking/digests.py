"""What a digest names, and for how long it is kept true. Pure: time is passed in."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta

from msgspec.structs import replace

from bot.diagnosis import Cause, Hold, Issue
from bot.tracking.lifecycle import Patience, episode_for, standing_ack
from bot.tracking.records import Changes, Entry, Episode, Post, Reason, State, short_hash
from bot.tracking.routing import Route
from bot.tracking.sight import Issues

SMALLEST_GROUP = 3
RECENT_POSTS = 10  # for each channel and cluster, kept true even if later ones repeat them
RETENTION = timedelta(days=30)


@dataclass(frozen=True)
class Draft:
    """To be recorded only once Slack has taken it, so that a crash repeats and never loses."""

    post: Post
    episodes: list[Episode]

    def sent(self, channel_id: str, ts: str, shown: int) -> Changes:
        post = replace(self.post, channel_id=channel_id, ts=ts, shown=shown)
        return Changes(put=[post, *self.episodes])


def is_alarming(issue: Issue, grace: timedelta, patience: Patience, now: datetime) -> bool:
    if issue.hold in {Hold.IGNORED, Hold.PLACEHOLDER}:
        return False
    if issue.hold is Hold.QUEUED:
        grace = max(grace, patience.queue)
    elif issue.hold is Hold.SCALING_UP or issue.cause is Cause.IN_PROGRESS:
        # Starting on the node that has just arrived is the last step of a scale-up.
        grace = max(grace, patience.scale_up)
    return now - issue.since >= grace


def draft(
    state: State, route: Route, issues: Issues, patience: Patience, now: datetime
) -> Draft | None:
    """The digest that is due for these issues of one cluster, if one is."""
    episodes = {
        key: episode_for(state, key, issue, now)
        for key, issue in issues.items()
        if is_alarming(issue, route.grace, patience, now)
        and not standing_ack(state, key, issue, now)
    }
    reasons = {key: _reason(each, route.channel, patience, now) for key, each in episodes.items()}
    # One reminder takes the others along, or each issue would ring on a cycle of its own.
    others = Reason.REMINDER if Reason.REMINDER in reasons.values() else None
    due = {key: reason for key in reasons if (reason := reasons[key] or others)}
    if not due:
        return None

    roots = Counter(root.key for key in due if (root := issues[key].root))
    groups: dict[str, list[tuple[str, Reason]]] = {}
    for key, reason in due.items():
        root = issues[key].root
        shared = root.key if root and roots[root.key] >= SMALLEST_GROUP else key.id
        groups.setdefault(shared, []).append((episodes[key].id, reason))
    entries = tuple(
        # Of its members' reasons, a return says the most, and those come last.
        Entry(tuple(id_ for id_, _ in group), max((why for _, why in group), key=[*Reason].index))
        for group in groups.values()
    )
    post_id = short_hash(route.channel, now.isoformat(), entries[0].episodes[0])
    cluster = next(iter(due)).cluster
    return Draft(
        Post(post_id, cluster, route.channel, now, entries, len(entries), route.mention),
        [replace(episodes[key], told={**episodes[key].told, route.channel: now}) for key in due],
    )


def open_episodes(state: State, post: Post) -> list[Episode]:
    return [each for each in state.episodes_of(post.episodes) if not each.fate]


def is_superseded(state: State, post: Post) -> bool:
    later = sum(
        (each.cluster, each.channel) == (post.cluster, post.channel) and each.at > post.at
        for each in state.posts.values()
    )
    return later >= RECENT_POSTS and not _told_last_by(state, post)


def unsay(state: State, post: Post) -> Changes:
    """For a digest that was deleted: what only it was telling becomes due again."""
    untold = [
        replace(each, told={name: at for name, at in each.told.items() if name != post.channel})
        for each in _told_last_by(state, post)
    ]
    return Changes(put=[*untold], drop=[post])


def prune(state: State, watched: Collection[str], now: datetime) -> Changes:
    """Drops what is over and shown nowhere, and what is left of clusters no longer watched."""
    shown = {episode for post in state.posts.values() for episode in post.episodes}
    changes, old = Changes(), now - RETENTION
    for episode in state.episodes.values():
        active = max([episode.since, *episode.told.values()]) > old or episode.issue in state.acks
        if episode.id not in shown and (episode.fate or not active):
            changes.drop.append(episode)
    changes.drop += [post for post in state.posts.values() if post.at < old]
    changes.drop += [ack for ack in state.acks.values() if ack.until < old]
    changes.drop += [notice for notice in state.notices if notice.cluster not in watched]
    return changes


def _reason(episode: Episode, channel: str, patience: Patience, now: datetime) -> Reason | None:
    told = episode.told.get(channel)
    if episode.back and (not told or told < episode.back[1]):
        return episode.back[0]
    if not told:
        return Reason.NEW
    return Reason.REMINDER if now - told >= patience.remind else None


def _told_last_by(state: State, post: Post) -> list[Episode]:
    return [each for each in open_episodes(state, post) if each.told.get(post.channel) == post.at]
