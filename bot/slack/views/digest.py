"""Renders a digest or a shared answer, both for its first post and for later edits."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice

from bot.diagnosis.text import counted, duration
from bot.slack.controls import ControlRef
from bot.slack.query import Query
from bot.slack.views.blocks import Block, Message, context, fitted, section
from bot.slack.views.entries import (
    BADGES,
    MOST_PLANNED,
    Explained,
    IssueItem,
    Legend,
    NameFormat,
    acknowledged,
    backlog_line,
    buttons,
    count_heading,
    dotted,
    entry,
    fix_line,
    largest_incident,
    namespace_list,
    notes_of,
    plan_of,
    repeats,
)
from bot.slack.views.markup import age, as_of, code, mention, plain, render
from bot.tracking import acks, stories
from bot.tracking.records import Post, Reason, Story
from bot.tracking.timelines import ENDINGS

_REASONS = {
    Reason.NEW: "",
    Reason.REMINDER: "🔔 A reminder: it is still stuck.",
    Reason.ACK_EXPIRED: "🔔 Back because its acknowledgement expired.",
    Reason.SNOOZE_ENDED: "🔔 Back because its snooze ended.",
    Reason.CAUSE_CHANGED: "🔔 Back because its cause changed after it was acknowledged.",
    Reason.WORSE: "🔔 Back because it got much worse.",
}
_ESCALATED = "🔔 Back because it became critical, which ends any acknowledgement or snooze."


@dataclass(frozen=True)
class Digest:
    post: Post
    now: datetime
    entries: Sequence[Sequence[IssueItem]]  # the members of each of the post's entries
    cluster_name: str = ""
    stale_warning: str = ""
    queued_pods: int = 0
    query: Query = field(default_factory=Query)  # what it answers; of a digest, only the cluster
    known_workloads: int = 0  # stuck too, but announced or acknowledged apart from this digest
    superseded: bool = False


def digest_view(digest: Digest, budget: int) -> Message:
    post = digest.post
    everyone = [item for members in digest.entries for item in members]
    namespaces = sorted({item.key.namespace for item in everyone})
    naming = NameFormat(len(namespaces) > 1, len({item.key.cluster for item in everyone}) > 1)
    query = digest.query
    heading = count_heading(everyone, query, (*query.words, *query.namespaces))
    if not post.entries:
        heading = "Stuck for a long time, so this is said only once"
    extras = (plain(digest.cluster_name), mention(post.mention) if post.mention else "")
    head = [section(dotted(f"*{heading}*", *extras), digest.stale_warning, *post.notes)]
    legend, explained = Legend(), Explained()

    def ref(start: int, stop: int) -> ControlRef | None:
        return None if digest.superseded else ControlRef(post=post.id, start=start, stop=stop)

    def one(index: int) -> list[Block]:
        members, stored = digest.entries[index], post.entries[index]
        note = _ESCALATED if stored.escalated else _REASONS[stored.reason]
        if not _open(members):
            return _resolved(members, naming) if members else []
        if len(members) == 1:
            return entry(members[0], naming, digest.now, ref(index, index + 1), note, explained)
        return _group(members, naming, digest.now, ref(index, index + 1), note)

    def tail(shown: int) -> list[Block]:
        rest = [item for members in digest.entries[shown:] for item in members]
        to = ref(shown, len(post.entries))
        blocks = _overflow(rest, naming, digest.now, to, post.query) if rest else []
        blocks += backlog_line(post.backlog, query)
        footnotes = _footnotes(digest) if _open(everyone) else ()
        return blocks + context(*footnotes, legend.of(shown), _origin(digest))

    entries = (legend.add(one(index)) for index in range(post.shown))
    return fitted(dotted(heading, *extras), head, entries, tail, budget)


def _group(
    members: Sequence[IssueItem],
    naming: NameFormat,
    now: datetime,
    ref: ControlRef | None,
    note: str,
) -> list[Block]:
    remaining = _open(members)
    since = min(item.since for item in remaining if item.since)
    pods = counted(sum(item.stuck for item in remaining), "pod")
    levels = [item.issue.level for item in remaining if item.issue]
    worst = min(levels, key=lambda level: level.rank, default=None)
    title = f"{f'{BADGES[worst]} ·' if worst else '⚪'} *{counted(len(remaining), 'workload')}*"
    down = sum(item.issue is not None and not item.issue.running for item in remaining)
    impact = f"{down:,} with nothing running" if down else ""
    headline = dotted(title, pods, impact, age(now - since), repeats(remaining))
    lines = [headline, *_shared_cause(remaining, naming)]
    return [section(*lines), *_shared_status(members, naming, now, ref, note)]


def _shared_cause(members: Sequence[IssueItem], naming: NameFormat) -> list[str]:
    """Describes a group's most common cause, and names the members that now have another."""
    sharing = largest_incident(members)
    keys = {item.key for item in sharing}
    others = [item for item in members if item.issue and item.key not in keys]
    lines = []
    if sharing and (worst := sharing[0]).issue and worst.issue.root:
        lines.append(render(worst.audience.text(worst.issue.root.headline)))
        lines.append(naming.names(sharing))
        lines += (fix_line(worst.audience.fix(fix)) for fix in islice(plan_of(sharing), 2))
        if len(sharing) > MOST_PLANNED:
            lines.append(f"_Worked out from the worst {MOST_PLANNED}._")
    if others:
        lines.append(
            f"Now stuck for another reason, which `/pending` tells: {naming.names(others)}"
        )
    return lines or [naming.names(members)]


def _overflow(
    members: Sequence[IssueItem],
    naming: NameFormat,
    now: datetime,
    ref: ControlRef | None,
    query: str,
) -> list[Block]:
    """Counts the workloads that did not fit in the message."""
    remaining = _open(members)
    if not remaining:
        count = counted(len(members), "more workload")
        return [section(f"✅ Resolved: {count}, {_ending(members)}")]
    pods = counted(sum(item.stuck for item in remaining), "pod")
    where = namespace_list(sorted({item.key.namespace for item in remaining}))
    line = f"*{counted(len(remaining), 'more workload')}* not shown, with {pods} in {where}."
    return [
        section(f"{line} {code(f'/pending {query}')} lists them all."),
        *_shared_status(members, naming, now, ref),
    ]


def _shared_status(
    members: Sequence[IssueItem],
    naming: NameFormat,
    now: datetime,
    ref: ControlRef | None,
    note: str = "",
) -> list[Block]:
    remaining = _open(members)
    over = [item for item in members if not _open([item])]
    held = [item.ack for item in remaining if item.ack]
    lines = [note]
    if over:
        share = f"{len(over):,} of {len(members):,}"
        lines.append(f"✅ Resolved: {share}, {_ending(over)}: {naming.names(over)}")
    if latest := acks.latest(held):
        click = latest.click
        covered = sum(ack.click == click for ack in held)
        earlier = f", and {len(held) - covered:,} more before that" if len(held) > covered else ""
        share = f" ({covered:,} of {len(remaining):,}{earlier})" if covered < len(remaining) else ""
        lines.append(acknowledged(latest, now) + share)
        lines += notes_of(remaining, naming, latest.user)
    return [*context(*lines), *([buttons(ref, remaining)] if ref else [])]


def _resolved(members: Sequence[IssueItem], naming: NameFormat) -> list[Block]:
    first, ending = members[0], f"Resolved: {_ending(members)}"
    story = first.episode.story if first.episode else Story()
    cause = next(reversed(story.causes), None)
    if len(members) == 1:
        line = f"✅ {naming.title(first)} · {ending}"
    else:
        line = f"✅ *{len(members):,} workloads* · {ending}\n{naming.names(members)}"
        cause = story.incident or cause
    if not (cause and first.audience.may_see(first.key.namespace)):
        return [section(line)]
    was = stories.first_sentence(stories.words_of(cause, first.audience))
    return [section(line), *context(f"Cause: {render(was, 300)}")]


def _ending(over: Sequence[IssueItem]) -> str:
    """Says how the issues ended, such as "now running, after 14 min"."""
    episodes = [item.episode for item in over if item.episode]
    fates = Counter(ENDINGS[episode.fate] for episode in episodes if episode.fate)
    what = [f"{count:,} {fate}" if len(fates) > 1 else fate for fate, count in fates.items()]
    took = max(episode.clear_since - episode.since for episode in episodes if episode.clear_since)
    return f"{', '.join(what)}, after {duration(took)}"


def _origin(digest: Digest) -> str:
    if not (post := digest.post).asked_by:
        return ""
    # Until Slack has told where the message is, nothing says that it will ever be edited.
    by = f"{'Asked' if post.thread else 'Shared'} by {mention(post.asked_by)}"
    return dotted(by, "" if post.ts else as_of(digest.now))


def _footnotes(digest: Digest) -> list[str]:
    if digest.superseded and digest.post.asked_by:
        return ["This answer is no longer updated. `/pending` has the news."]
    if digest.superseded:
        return ["This digest is no longer updated. A later one has the news."]
    lines = []
    if repeated := digest.post.repeated:
        lines.append(f"Later digests have the news of {counted(repeated, 'more workload')}.")
    if digest.queued_pods:
        lines.append(f"⏳ Held by a queue or a gate: {counted(digest.queued_pods, 'pod')}.")
    if digest.known_workloads:
        others = counted(digest.known_workloads, "other workload")
        lines.append(f"Also stuck, and known already: {others}. `/pending` lists everything.")
    return lines


def _open(members: Sequence[IssueItem]) -> list[IssueItem]:
    return [item for item in members if not (item.episode and item.episode.fate)]
