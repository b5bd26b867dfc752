"""Immutable Kubernetes objects with only the fields that the bot reads, and their cache."""

from bot.model.errors import UserError
from bot.model.kinds import KINDS, Kind, KubeObject, dec_hook
from bot.model.snapshot import Snapshot
from bot.model.store import Store

__all__ = ["KINDS", "Kind", "KubeObject", "Snapshot", "Store", "UserError", "dec_hook"]
