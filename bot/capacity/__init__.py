"""The room in each node pool, who holds it, and what waits for it."""
