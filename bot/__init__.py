"""Tells a team why their pods are Pending and what will get them running."""
