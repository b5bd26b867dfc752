"""Gathers what a reader may see, from memory alone. The views then draw it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from itertools import islice

from bot.diagnosis import Audience, Hold, workloads_in
from bot.diagnosis.spelling import near_misses
from bot.model import UserError
from bot.slack.query import Query, Target
from bot.slack.views import sight as wording
from bot.slack.views.answer import Answer
from bot.slack.views.digest import Digest
from bot.slack.views.entries import Item, places
from bot.slack.views.markup import code
from bot.tracking.access import Reader
from bot.tracking.ledger import Ledger
from bot.tracking.lifecycle import Patience, standing_ack
from bot.tracking.records import Episode, IssueKey, Post, State
from bot.tracking.routing import Router
from bot.tracking.sight import Cluster, Issues, Sight

_MOST_MISSES = 5


@dataclass(frozen=True)
class Desk:
    clusters: Sequence[Cluster]
    ledger: Ledger
    router: Router
    patience: Patience
    clock: Callable[[], datetime]

    def views(self, reader: Reader, cluster: str = "") -> list[tuple[Sight, Audience]]:
        """The clusters that the reader may know of, or the named one of them."""
        access, now = self.router.access, self.clock()
        known = [each for each in self.clusters if access.admits(reader, each.name)]
        if not known:
            raise UserError("No access rule shows you anything here. Try your team's channel.")
        chosen = [each for each in known if cluster in ("", each.name.lower())]
        if not chosen:
            names = [each.name for each in known if each.name]
            near = near_misses(cluster, names, 1)
            hint = (
                f"Did you mean {near[0]}?" if near else f"I know {', '.join(names) or 'just one'}."
            )
            raise UserError(f"I know no cluster named {cluster}. {hint}")
        sights = [each.look(now) for each in chosen]
        return [(sight, access.audience(reader, sight)) for sight in sights]

    def answer(self, query: Query, reader: Reader) -> Answer:
        views, state = self.views(reader, query.cluster), self.ledger.state
        items = [item for view in views for item in _items(query, *view, state)]
        stuck = sorted((it for it in items if it.issue), key=_worst_first)
        found = [each for each in query.targets if _exists(each, items, views)]
        missing = [each for each in query.targets if each not in found]
        sights = [sight for sight, _ in views]
        doubts = [*filter(None, map(wording.doubt, sights))]
        if any(sight.has_pods for sight in sights):
            doubts += [_miss(each, views) for each in missing[:_MOST_MISSES]]
            if more := missing[_MOST_MISSES:]:
                doubts.append(f"I cannot find {len(more)} more of those names either.")
        remarks = [*filter(None, map(wording.limits, sights))]
        if not query.targets:
            remarks += self._bounds(views)
        return Answer(
            query,
            sights[0].now,
            stuck + [item for item in items if not item.issue],
            [str(each) for each in found],
            [sight.cluster.name for sight in sights if sight.cluster.name],
            doubts,
            remarks,
            certain=all(sight.current for sight in sights),
        )

    def digest(
        self, post: Post, sight: Sight, issues: Issues, fresh: Iterable[Episode] = ()
    ) -> Digest:
        """`fresh` holds the episodes of a digest that is not recorded yet."""
        state = self.ledger.state
        episodes = state.episodes | {each.id: each for each in fresh}
        audience = self.router.access.audience(Reader(frozenset({post.channel})), sight)

        def item(episode: Episode) -> Item:
            if episode.fate or not audience.may_see(episode.issue.namespace):
                return Item(episode.issue, audience, episode=episode)
            return item_for(episode.issue, sight, audience, issues, state, episode)

        @cache
        def is_routed_here(namespace: str) -> bool:
            return any(
                it.channel == post.channel for it in self.router.routes_for(sight, namespace)
            )

        entries = [
            [item(episodes[each]) for each in entry.episodes if each in episodes]
            for entry in post.entries
        ]
        named = {item.key for members in entries for item in members}
        others = {
            key: issue
            for key, issue in issues.items()
            if key not in named and is_routed_here(key.namespace)
        }
        return Digest(
            post,
            sight.now,
            entries,
            sight.cluster.name,
            wording.doubt(sight),
            queued_pods=sum(each.stuck for each in others.values() if each.hold is Hold.QUEUED),
            known_workloads=len(others.keys() & state.open_episodes.keys()),
        )

    def _bounds(self, views: Sequence[tuple[Sight, Audience]]) -> list[str]:
        """Why "everything" may be less than that."""
        bounds = []
        if self.router.access.rules:
            bounds.append("This covers the namespaces that may be seen here.")
        for sight, audience in views:
            if watched := sorted(filter(audience.may_see, sight.snapshot.scope or ())):
                bounds.append(f"I only watch {places(watched)}.")
        return bounds


def item_for(
    key: IssueKey,
    sight: Sight,
    audience: Audience,
    issues: Issues,
    state: State,
    episode: Episode | None = None,
) -> Item:
    issue = issues.get(key)
    ack = standing_ack(state, key, issue, sight.now)
    episode = episode or state.open_episodes.get(key)
    return Item(key, audience, issue, episode, ack, sight.cluster.name)


def _items(query: Query, sight: Sight, audience: Audience, state: State) -> list[Item]:
    acked = [key for key in state.acks if key.cluster == sight.cluster.key] if query.acked else []
    namespaces = {each.namespace for each in query.targets or acked}
    if not (namespaces or query.acked):
        namespaces = set(sight.snapshot.namespaces)
    issues = sight.issues(set(filter(audience.may_see, namespaces)))
    items = (
        item_for(key, sight, audience, issues, state)
        for key in (acked if query.acked else issues)
        if audience.may_see(key.namespace)
    )
    return [
        item
        for item in items
        if (item.ack or not query.acked)
        and (not query.targets or any(_matches(each, item) for each in query.targets))
    ]


def _matches(target: Target, item: Item) -> bool:
    if target.namespace != item.key.namespace:
        return False
    pods = item.issue.pods if item.issue else ()
    named = target.workload in ("", item.key.name.lower())
    return named or any(pod.name == target.workload for pod in pods)


def _worst_first(item: Item) -> tuple[object, ...]:
    assert item.issue
    return item.issue.hold is not None, *item.issue.severity


def _exists(target: Target, items: Sequence[Item], views: Sequence[tuple[Sight, Audience]]) -> bool:
    if any(_matches(target, item) for item in items):
        return True
    if not target.workload:
        return any(_shows(*view, target.namespace) for view in views)
    return target.workload in _workloads(target.namespace, views)


def _miss(target: Target, views: Sequence[tuple[Sight, Audience]]) -> str:
    """It reads the same for a namespace that is hidden as for one that does not exist."""
    namespaces = {
        namespace
        for sight, audience in views
        for namespace in sight.snapshot.scope or sight.snapshot.namespaces
        if _shows(sight, audience, namespace)
    }
    if target.namespace in namespaces:
        problem = f"I find no workload {code(target.workload, 80)} in {code(target.namespace)}."
        names = near_misses(target.workload, _workloads(target.namespace, views))
        near = [Target(target.namespace, name) for name in names]
    else:
        problem = f"I find no namespace {code(target.namespace, 80)} that I can show here."
        near = [Target(name, target.workload) for name in near_misses(target.namespace, namespaces)]
        # It may be the name of a workload in trouble, as in "web" or "deploy/web".
        troubled = {each for sight, _ in views for each in sight.snapshot.unsettled_pods}
        word = target.workload or target.namespace
        homes = (each for each in sorted(troubled & namespaces) if word in _workloads(each, views))
        near = near or [Target(home, word) for home in islice(homes, 3)]
    guesses = " or ".join(code(str(each), 100) for each in near)
    return f"❓ {problem} " + (
        f"Did you mean {guesses}?" if near else "`/pending` lists everything."
    )


def _shows(sight: Sight, audience: Audience, namespace: str) -> bool:
    exists = namespace in (sight.snapshot.scope or sight.snapshot.namespaces)
    return exists and sight.watches(namespace) and audience.may_see(namespace)


def _workloads(namespace: str, views: Sequence[tuple[Sight, Audience]]) -> set[str]:
    return {
        workload.name.lower()
        for sight, audience in views
        if _shows(sight, audience, namespace)
        for workload in workloads_in(sight.snapshot, namespace)
    }
