"""The scheduler's hard filters, re-run over a snapshot. One module per upstream plugin."""

from bot.fit.blocker import Blocker
from bot.fit.filters import Fit, fit
from bot.fit.overlay import SnapshotOverlay

__all__ = ["Blocker", "Fit", "SnapshotOverlay", "fit"]
