"""Settings, from the environment and a YAML file."""

from bot.config.loading import load_settings
from bot.config.settings import Settings

__all__ = ["Settings", "load_settings"]
