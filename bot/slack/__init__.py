"""Listeners, pure Block Kit views, and delivery."""
