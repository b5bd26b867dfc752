"""Whether manifests would schedule before they are applied, and what a drain would leave stuck."""

from bot.check.deploy import UNFORESEEN, foresee
from bot.check.drain import Drain, foresee_drain
from bot.check.forecast import Forecast, Outlook
from bot.check.manifest import DryRun, Manifest, ScaledObject

__all__ = [
    "UNFORESEEN",
    "Drain",
    "DryRun",
    "Forecast",
    "Manifest",
    "Outlook",
    "ScaledObject",
    "foresee",
    "foresee_drain",
]
