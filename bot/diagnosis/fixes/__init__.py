"""Finds changes that would let a workload's pods be placed, proves them, and spells them out."""
