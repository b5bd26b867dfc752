"""Collects the data of capacity, the report and the history from memory, for one viewer."""

from dataclasses import dataclass
from functools import cache, partial
from itertools import chain

from bot.capacity import panels as capacity_panels
from bot.capacity.pools import Pool, pools_named, pools_of
from bot.diagnosis.text import listed, name, plain, say
from bot.model import UserError
from bot.names import Lookup, Target
from bot.slack.query import Query
from bot.slack.views.blocks import Block, Message
from bot.slack.views.health import forbidden_kinds_note, stale_warning
from bot.slack.views.history import history_view
from bot.slack.views.markup import render
from bot.slack.views.overviews import Overview, overview_view, report_view
from bot.slack.visible_clusters import VisibleClusters, VisibleViews, names_in
from bot.tracking import report, timelines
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

    def capacity(self, query: Query, viewer: Viewer) -> Overview:
        visible = self.clusters.views(viewer, query.cluster)
        seen = [pair for pair in visible if pair[0].snapshot.sees_all_nodes_and_pods]
        cluster_names = {view.snapshot: view.cluster.name * (len(visible) > 1) for view, _ in seen}
        pools: list[Pool] = []
        for view, audience in seen or visible:
            pools += pools_of(view.snapshot, audience)
        if query.sentence:
            query = query.about({pool.name.lower() for pool in pools}.intersection(query.words))
        pools = pools_named(pools, query.words)
        footnotes = [stale_warning(view) for view, _ in visible]
        footnotes += [forbidden_kinds_note(pair[0]) for pair in visible if pair not in seen]

        def left_out(shown: int) -> str:
            names = [name(pool.name) for pool in pools[shown:]]
            how = say(
                "Not shown: {}. Name one, as in {}.", listed(names, 12), name("capacity POOL")
            )
            return render(how) if names else ""

        def draw(controls: list[Block], budget: int) -> Message:
            panels = (capacity_panels.panel(pool, cluster_names[pool.snapshot]) for pool in pools)
            return overview_view(
                chain([capacity_panels.summary(pools)], panels),
                visible[0][0].now,
                footnotes,
                controls,
                budget,
                left_out=left_out,
            )

        return Overview(query, draw)

    def report(self, query: Query, viewer: Viewer, route: Route | None = None) -> Overview:
        """With a route, it covers only what the route selects."""
        visible = {pair[0].cluster.key: pair for pair in self.clusters.views(viewer, query.cluster)}
        warning = self._history_warning()
        asked, lookup, doubts = self._read(query, [*visible.values()])
        if lookup.has_workload:
            raise UserError("The report is by namespace. `history` tells of one workload.")
        period, namespaces = report.parse_period(asked), [*map(str, lookup.targets)]
        query = Query(asked, tuple(namespaces), query.cluster, query.topic)

        @cache
        def may_see(cluster: str, namespace: str) -> bool:
            if cluster not in visible or namespace not in (query.namespaces or [namespace]):
                return False
            view, audience = visible[cluster]
            routed = not route or route.scope.covers(view.namespace_ref(namespace))
            return routed and audience.may_see(namespace)

        limited = route or query.cluster or query.namespaces or self.clusters.access.rules
        built = report.build_report(
            self.history,
            self.cache.state,
            period,
            self.clusters.clock(),
            may_see if limited else lambda _cluster, _namespace: True,
            route.issues.covers_kind if route else None,
        )
        _require_no_doubt(lookup, is_empty=not built.issues)
        names = {key: view.cluster.name * (len(visible) > 1) for key, (view, _) in visible.items()}
        panels = report.panels(built, lambda key: names.get(key, key))
        footnotes = [
            *doubts,
            "Time counts once for each workload, however many of its pods were stuck.",
            _RESTRICTED if self.clusters.access.rules else "",
            warning,
        ]
        return Overview(query, partial(report_view, built, panels, footnotes))

    def timelines(self, query: Query, viewer: Viewer) -> Overview:
        visible, warning = self.clusters.views(viewer, query.cluster), self._history_warning()
        audiences = {view.cluster.key: audience for view, audience in visible}
        names = {view.cluster.key: view.cluster.name * (len(visible) > 1) for view, _ in visible}
        period, lookup, doubts = self._read(query, visible)
        selection = timelines.select(
            self.history,
            self.cache.state,
            lookup,
            period,
            self.clusters.clock(),
            lambda cluster, namespace: (
                cluster in audiences and audiences[cluster].may_see(namespace)
            ),
        )
        found = [*timelines.timelines(selection, audiences.__getitem__, names.__getitem__)]
        _require_no_doubt(lookup, is_empty=not found)
        footnotes = [*doubts, *selection.caveats, _RESTRICTED * bool(self.clusters.access.rules)]
        footnotes += [warning, *(stale_warning(view) for view, _ in visible)]
        view = partial(history_view, selection, found, footnotes)
        return Overview(query.about([*lookup.targets, *period]), view)

    def _history_warning(self) -> str:
        complete = self.history.synced_once.wait(_FIRST_SYNC_SECONDS) and not self.history.problem
        return "" if complete else _UNSAVED

    def _read(
        self, query: Query, visible: VisibleViews
    ) -> tuple[tuple[str, ...], Lookup, list[str]]:
        """Returns the words of the period, the names, and doubts about a sentence's other words."""
        period, words = report.split_period(query.words, names := names_in(visible))
        lookup = names.resolve(words, query.namespaces, sentence=query.sentence)
        if lookup.unresolved:  # It may have been deleted.
            audiences = {view.cluster.key: audience for view, audience in visible}
            past = (
                Target(key.namespace, key.name.lower())
                for key in {*self.history.workloads(), *self.cache.state.open_episodes}
                if key.cluster in audiences and audiences[key.cluster].may_see(key.namespace)
            )
            lookup = names_in(visible, past).resolve(
                words, query.namespaces, sentence=query.sentence
            )
        for word in lookup.unresolved:
            if word.choices or not (lookup.sentence and (lookup.everything or lookup.targets)):
                raise UserError(plain(word.text))
        return tuple(period), lookup, [f"❓ {render(word.text)}" for word in lookup.unresolved]


def _require_no_doubt(lookup: Lookup, is_empty: bool) -> None:
    """An empty answer would read as an all-clear for a name that was not found."""
    if is_empty and lookup.unresolved:
        raise UserError(plain(lookup.unresolved[0].text))
