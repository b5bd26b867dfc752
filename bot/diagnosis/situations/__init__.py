"""The ways in which a workload can be stuck. Each module gives a Finding for one of them."""
