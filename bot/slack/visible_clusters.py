"""Applies the access rules to the clusters, for whoever gave a command or clicked."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from bot.diagnosis import Audience
from bot.diagnosis.spelling import near_misses
from bot.model import UserError
from bot.names import Names, Target
from bot.tracking.access import AccessPolicy, Viewer
from bot.tracking.cluster_view import Cluster, ClusterView

VisibleViews = Sequence[tuple[ClusterView, Audience]]


def names_in(visible: VisibleViews, past: Iterable[Target] = ()) -> Names:
    return Names([(view.snapshot, audience) for view, audience in visible if view.has_pods], past)


@dataclass(frozen=True)
class VisibleClusters:
    all: Sequence[Cluster]
    access: AccessPolicy
    clock: Callable[[], datetime]

    def known_to(self, viewer: Viewer) -> list[Cluster]:
        return [cluster for cluster in self.all if self.access.admits(viewer, cluster.name)]

    def names(self, viewer: Viewer) -> Names:
        return names_in(self.views(viewer) if self.known_to(viewer) else [])

    def view(self, key: str) -> ClusterView:
        return next(cluster.view(self.clock()) for cluster in self.all if cluster.key == key)

    def views(self, viewer: Viewer, name: str = "") -> VisibleViews:
        """Returns a view of each cluster that the viewer may know of, or of the named one."""
        if not (known := self.known_to(viewer)):
            remedy = "A guest needs one." if viewer.guest else "Try your team's channel."
            raise UserError(f"No access rule shows you anything here. {remedy}")
        now = self.clock()
        views = [cluster.view(now) for cluster in known if name in ("", cluster.name.lower())]
        if not views:
            names = [cluster.name for cluster in known if cluster.name]
            near, listed = near_misses(name, names, 1), ", ".join(names) or "just one"
            hint = f"Did you mean {near[0]}?" if near else f"I know {listed}."
            raise UserError(f"I know no cluster named {name}. {hint}")
        return [(view, self.access.audience(viewer, view)) for view in views]
