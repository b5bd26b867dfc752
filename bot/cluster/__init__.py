"""Fills a snapshot, from a cluster or from files. Reading files must not load the client."""
