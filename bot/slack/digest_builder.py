"""Collects the data of a digest or a shared answer from memory, for `views.digest` to render."""

from collections.abc import Iterable
from dataclasses import dataclass

from bot.diagnosis import Audience, SuppressionReason
from bot.slack.answer_builder import AnswerBuilder
from bot.slack.query import Query, parse
from bot.slack.views.digest import Digest
from bot.slack.views.entries import IssueItem
from bot.slack.views.health import stale_warning
from bot.slack.visible_clusters import VisibleClusters
from bot.tracking import digests
from bot.tracking.access import Viewer
from bot.tracking.backlog import is_long_standing
from bot.tracking.cluster_view import ClusterView, Issues
from bot.tracking.records import Episode, Post
from bot.tracking.routing import Router
from bot.tracking.state_cache import StateCache


@dataclass(frozen=True)
class DigestBuilder:
    clusters: VisibleClusters
    answers: AnswerBuilder
    cache: StateCache
    router: Router

    def build(
        self,
        post: Post,
        diagnosed: tuple[ClusterView, Issues] | None = None,
        unrecorded: Iterable[Episode] = (),
    ) -> Digest:
        """`diagnosed` is the post's cluster with all its issues, if the caller has them."""
        state = self.cache.state
        known = state.episodes | {episode.id: episode for episode in unrecorded}
        episodes = [known[id_] for id_ in post.episodes if id_ in known]
        channel = frozenset({post.channel, post.channel_id if post.asked_by else ""})
        viewer = Viewer(channel, guest=post.for_outsiders)
        items: dict[str, IssueItem] = {}
        views: list[ClusterView] = []
        queued = others = 0
        for cluster in self.clusters.all:
            own = [episode for episode in episodes if episode.issue.cluster == cluster.key]
            if diagnosed and cluster.key == post.cluster:
                view, issues = diagnosed
            elif own:
                view = cluster.view(self.clusters.clock())
                issues = view.issues({e.issue.namespace for e in own} if post.asked_by else None)
            else:
                continue
            views.append(view)
            audience = self.router.access.audience(viewer, view)
            for episode in own:
                key = episode.issue
                if episode.fate or not audience.may_see(key.namespace):
                    item = IssueItem(key, audience, episode=episode, cluster_name=cluster.name)
                else:
                    item = self.answers.item_for(key, view, audience, issues, state, episode)
                items[episode.id] = item
            if not post.asked_by:
                queued, others = self._unnamed(post, view, audience, issues, own)
        name = views[0].cluster.name if views and len(self.clusters.all) > 1 else ""
        return Digest(
            post,
            views[0].now if views else self.clusters.clock(),
            [[items[id_] for id_ in entry.episodes if id_ in items] for entry in post.entries],
            ", ".join(filter(None, (view.cluster.name for view in views))),
            "\n".join(filter(None, map(stale_warning, views))),
            queued,
            parse(post.query) if post.asked_by else Query(cluster=name.lower()),
            others,
            digests.is_superseded(state, post),
        )

    def _unnamed(
        self,
        post: Post,
        view: ClusterView,
        audience: Audience,
        issues: Issues,
        named: list[Episode],
    ) -> tuple[int, int]:
        """Counts the channel's other issues: pods in a queue, and workloads that are known."""
        state, queued, known = self.cache.state, 0, 0
        aliases = state.aliases(post.channel)
        for key in issues.keys() - {episode.issue for episode in named}:
            issue, episode = issues[key], state.open_episodes.get(key)
            if is_long_standing(episode, issue, view.now):
                continue
            is_queued, is_acked = issue.hold is SuppressionReason.QUEUED, key in state.acks
            # Routing can cost a search for the first fix, so it is done only where it matters.
            routes = (
                self.router.routes_for(view, key.namespace, issue) if is_queued or is_acked else []
            )
            routed = any(route.channel == post.channel for route in routes)
            told = episode and aliases & episode.told.keys() and audience.may_see(key.namespace)
            queued += issue.stuck if is_queued and routed else 0
            known += bool(told or (is_acked and routed))
        return queued, known
