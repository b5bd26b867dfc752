"""Measures the bot against its targets. docs/performance.md has the method and the figures."""
