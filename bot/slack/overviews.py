"""Collects the data of the capacity view and the report from memory, for one viewer."""

from dataclasses import dataclass
from functools import cache, partial
from itertools import chain

from bot.diagnosis import capacity, capacity_panels
from bot.diagnosis.text import listed, name, say
from bot.slack.query import Query
from bot.slack.views.blocks import Message, Renderer
from bot.slack.views.health import forbidden_kinds_note, stale_warning
from bot.slack.views.markup import render
from bot.slack.views.overviews import overview_view, report_view
from bot.slack.visible_clusters import VisibleClusters
from bot.tracking import report
from bot.tracking.access import Viewer
from bot.tracking.history import History
from bot.tracking.routing import Route
from bot.tracking.state_cache import StateCache

_FIRST_SYNC_SECONDS = 5  # Commands are taken before the history has been read.
_RESTRICTED = "This covers the namespaces that may be seen here."
_UNSAVED = (
    "⚠️ I cannot use the stored history, so this may miss issues. `pending-bot doctor` says why."
)


@dataclass(frozen=True)
class OverviewBuilder:
    clusters: VisibleClusters
    cache: StateCache
    history: History

    def capacity(self, query: Query, viewer: Viewer) -> Renderer:
        visible = self.clusters.views(viewer, query.cluster)
        seen = [pair for pair in visible if pair[0].snapshot.sees_all_nodes_and_pods]
        cluster_names = {view.snapshot: view.cluster.name * (len(visible) > 1) for view, _ in seen}
        pools: list[capacity.Pool] = []
        for view, audience in seen or visible:
            pools += capacity.pools_of(view.snapshot, audience)
        pools = capacity.pools_named(pools, query.words)
        footnotes = [stale_warning(view) for view, _ in visible]
        footnotes += [forbidden_kinds_note(pair[0]) for pair in visible if pair not in seen]

        def left_out(shown: int) -> str:
            names = [name(pool.name) for pool in pools[shown:]]
            how = say(
                "Not shown: {}. Name one, as in {}.", listed(names, 12), name("capacity POOL")
            )
            return render(how) if names else ""

        def renderer(budget: int) -> Message:
            panels = (capacity_panels.panel(pool, cluster_names[pool.snapshot]) for pool in pools)
            return overview_view(
                chain([capacity_panels.summary(pools)], panels),
                visible[0][0].now,
                footnotes,
                str(query) if viewer.user else "",
                budget,
                left_out=left_out,
            )

        return renderer

    def report(self, query: Query, viewer: Viewer, route: Route | None = None) -> Renderer:
        """With a route, it covers only what the route selects."""
        period = report.parse_period(query.words)
        visible = {pair[0].cluster.key: pair for pair in self.clusters.views(viewer, query.cluster)}

        @cache
        def may_see(cluster: str, namespace: str) -> bool:
            if cluster not in visible or namespace not in (query.namespaces or [namespace]):
                return False
            view, audience = visible[cluster]
            routed = not route or route.scope.covers(view.namespace_ref(namespace))
            return routed and audience.may_see(namespace)

        complete = self.history.synced_once.wait(_FIRST_SYNC_SECONDS) and not self.history.problem
        limited = route or query.cluster or query.namespaces or self.clusters.access.rules
        built = report.build_report(
            self.history,
            self.cache.state,
            period,
            self.clusters.clock(),
            may_see if limited else lambda _cluster, _namespace: True,
            route.issues.covers_kind if route else None,
        )
        names = {key: view.cluster.name * (len(visible) > 1) for key, (view, _) in visible.items()}
        panels = report.panels(built, lambda key: names.get(key, key))
        footnotes = [
            "Time counts once for each workload, however many of its pods were stuck.",
            _RESTRICTED if self.clusters.access.rules else "",
            "" if complete else _UNSAVED,
        ]
        return partial(report_view, built, panels, footnotes, str(query) if viewer.user else "")
