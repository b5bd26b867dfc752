"""Block Kit from plain data. Nothing here does I/O or imports a Slack library."""
