"""Issues over time: what is acknowledged, what is due, what is over, and who may see it."""
