"""The sizes of a run, and the real control plane that its benchmarks share."""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property

from benchmarks.cluster import Cluster, Size
from benchmarks.real_cluster import RealCluster

FULL_SECONDS = 300
_LARGE = Size(nodes=1_000, running=20_000, pending=200, shapes=200)
_LARGEST = Size(nodes=5_000, running=150_000, pending=5_000, shapes=500)  # Kubernetes' own limit


@dataclass
class Setup:
    scale: float
    seconds: int
    stack: ExitStack

    @property
    def large(self):
        return _LARGE.times(self.scale)

    @property
    def largest(self):
        return _LARGEST.times(self.scale)

    @cached_property
    def real(self):
        """A control plane, and the large cluster that is in it."""
        control_plane, cluster = self.stack.enter_context(RealCluster()), Cluster(self.large)
        control_plane.fill(cluster)
        return control_plane, cluster

    def level_with(self, early):
        """The most memory that counts as level. A short run is still filling its caches."""
        return early * 1.05 if self.seconds >= FULL_SECONDS else None
