"""Whether manifests would schedule, before they are applied."""

from bot.diagnosis.preflight.forecast import UNFORESEEN, Forecast, Outlook, foresee

__all__ = ["UNFORESEEN", "Forecast", "Outlook", "foresee"]
