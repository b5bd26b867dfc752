"""Past and present issues as timelines, which Slack and the terminal both draw."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import chain, groupby, islice
from typing import NamedTuple

from bot.diagnosis import Audience, Resolution, Severity
from bot.diagnosis.text import Text, counted, duration, joined, listed, name, say
from bot.names import Lookup
from bot.tracking.history import RETENTION, History
from bot.tracking.past_issues import PastIssue
from bot.tracking.records import Response, State
from bot.tracking.report import parse_period, period_name
from bot.tracking.stories import brought_up_to_date, words_of

ENDINGS: dict[str, str] = {
    Resolution.RUNNING: "now running",
    Resolution.IDLE: "finished or scaled to zero",
    Resolution.DELETED: "deleted",
    Resolution.GONE: "deleted or finished",
    Resolution.FAILED: "no longer waiting, since it failed",
}
MOST_ENDED = 2000
_SHIFT = timedelta(days=1)
_MOST_RESPONSES = 6
_MOST_MINUTES = 5  # steps for the members that begin, and for those that end in one way


class Step(NamedTuple):
    at: datetime
    what: Text | Response


def verb_of(response: Response) -> str:
    return "Undone" if response.is_undo else "Snoozed" if response.until else "Acknowledged"


class Timeline(NamedTuple):
    title: Text
    steps: Sequence[Step]


@dataclass(frozen=True)
class Selection:
    """The issues that were open at some time in a period."""

    lookup: Lookup
    period: timedelta
    now: datetime
    ended: Sequence[PastIssue]  # the latest `MOST_ENDED` of them
    still_open: Sequence[PastIssue]
    long_standing: int  # open ones that were left out

    @property
    def issues(self) -> list[PastIssue]:
        return sorted([*self.still_open, *self.ended], key=lambda one: (-one.began, one.workload))

    @property
    def heading(self) -> Text:
        count = len(self.ended) + len(self.still_open)
        what = counted(count, "issue") if count else "No issue is on record"
        where = listed([name(str(target)) for target in self.lookup.targets])
        period = say("in the last {}", period_name(self.period))
        return joined([what, where and say("for {}", where), period])

    @property
    def caveats(self) -> list[str]:
        cut = f"Only the last {MOST_ENDED:,} that ended are counted."
        old = f"That leaves out {counted(self.long_standing, 'long-standing workload')}."
        return [cut] * (len(self.ended) == MOST_ENDED) + [old] * bool(self.long_standing)


def select(
    history: History,
    state: State,
    lookup: Lookup,
    period_words: Sequence[str],
    now: datetime,
    may_see: Callable[[str, str], bool] = lambda _cluster, _namespace: True,
) -> Selection:
    def is_wanted(one: PastIssue) -> bool:
        covered = lookup.covers(one.namespace, one.workload.workload)
        return covered and one.ended >= start.timestamp() and may_see(one.cluster, one.namespace)

    period = parse_period(period_words, RETENTION if lookup.has_workload else _SHIFT)
    start = now - period
    known = (
        brought_up_to_date(one, None, state, {}, now)  # A click may be newer than the last pass.
        for one in state.open_episodes.values()
        if one.peak or one.told
    )
    still_open = [*filter(is_wanted, (PastIssue.of(episode, now) for episode in known))]
    shown = [one for one in still_open if lookup.has_workload or not one.long_standing]
    ended = islice(filter(is_wanted, history.since(start, latest_first=True)), MOST_ENDED)
    return Selection(lookup, period, now, [*ended], shown, len(still_open) - len(shown))


def timelines(
    selection: Selection,
    audience_of: Callable[[str], Audience] = lambda _cluster: Audience(),
    cluster_name: Callable[[str], str] = lambda key: key,
) -> Iterator[Timeline]:
    """The latest first. Unless a workload was asked about, an incident's issues share one."""
    still_open = set(map(id, selection.still_open))
    issues = selection.issues
    for members in (
        ([one] for one in issues) if selection.lookup.has_workload else _incidents(issues)
    ):
        first = members[0]
        remaining = [one for one in members if id(one) in still_open]
        over = [one for one in members if id(one) not in still_open]
        worst = min((Severity(one.severity) for one in members), key=lambda level: level.rank)
        lasted = timedelta(seconds=max(one.ended for one in members) - first.began)
        what = (
            [_names(members), first.kind]
            if len(members) == 1
            else [counted(len(members), "workload")]
        )
        facts = [*what, cluster_name(first.cluster), worst.capitalize(), duration(lasted)]
        steps = [*_beginning(members, audience_of(first.cluster)), *_responses(members)]
        steps += _endings(over, with_names=len(members) > 1)
        steps.sort(key=lambda step: step.at.replace(microsecond=0))
        if remaining:
            who = say(": {}", _names(remaining)) if len(members) > 1 else ()
            steps.append(Step(selection.now, say("Still open{}.", who)))
        yield Timeline(joined(facts, " · "), steps)


def _incidents(issues: Sequence[PastIssue]) -> list[list[PastIssue]]:
    """One root can strike twice, so an incident is over once all of its issues are."""
    groups: list[list[PastIssue]] = []
    latest: dict[object, tuple[list[PastIssue], int]] = {}  # by root, with when it ended
    for one in reversed(issues):
        root = one.story.incident and (one.cluster, one.story.incident.subject)
        group, ended = latest.get(root, ([], 0))
        if not root or one.began > ended:
            groups.append(group := [])
        group.append(one)
        latest[root] = group, max(ended, one.ended)
    return groups[::-1]


def _beginning(members: Sequence[PastIssue], audience: Audience) -> Iterator[Step]:
    first = members[0]
    began, story = _moment(first.began), first.story
    if len(members) > 1 and story.incident:
        for at, who in _by_minute(members, lambda one: one.began):
            yield Step(at, say("{}: {}.", "Began" if at == began else "Joined", who))
        yield Step(story.incident.at, words_of(story.incident, audience))
        return
    yield Step(began, say("Began.") if story.causes else say("Began. Cause: {}.", first.cause))
    for quote in story.causes:
        yield Step(quote.at, words_of(quote, audience))
    if quote_ := story.incident:
        yield Step(quote_.at, say("Part of an incident: {}", words_of(quote_, audience)))
    if first.seconds_before:
        yield Step(_moment(first.ended - first.seconds), say("It got worse."))


def _responses(members: Sequence[PastIssue]) -> Iterator[Step]:
    responses = sorted({r for one in members for r in one.story.responses}, key=lambda r: r.at)
    yield from (Step(response.at, response) for response in responses[-_MOST_RESPONSES:])
    if not responses and (first := members[0]).seconds_to_ack is not None:
        yield Step(
            _moment(first.ended - first.seconds + first.seconds_to_ack), say("Acknowledged.")
        )


def _endings(over: Sequence[PastIssue], with_names: bool) -> Iterator[Step]:
    for resolution in dict.fromkeys(one.resolution for one in over):
        some = [one for one in over if one.resolution == resolution]
        how = joined(["Resolved", ENDINGS.get(resolution, "")], ": ")
        for at, who in _by_minute(some, lambda one: one.ended):
            yield Step(at, say("{} ({}).", how, who) if with_names else say("{}.", how))


def _by_minute(
    issues: Sequence[PastIssue], time_of: Callable[[PastIssue], int]
) -> Iterator[tuple[datetime, Text]]:
    """Says who, minute by minute. The last step takes the rest, and says how long they took."""
    minutes = groupby(sorted(issues, key=time_of), lambda one: time_of(one) // 60)
    groups = [[*group] for _, group in minutes]
    if len(groups) > _MOST_MINUTES:
        groups[_MOST_MINUTES - 1 :] = [[*chain(*groups[_MOST_MINUTES - 1 :])]]
    for group in groups:
        first, last = time_of(group[0]), time_of(group[-1])
        span = duration(timedelta(minutes=last // 60 - first // 60))
        spread = say(", over the next {}", span) if last // 60 > first // 60 else ()
        yield _moment(first), say("{}{}", _names(group), spread)


def _names(issues: Sequence[PastIssue]) -> Text:
    return listed([*map(name, sorted({one.title for one in issues}))], most=6)


def _moment(seconds: int) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
