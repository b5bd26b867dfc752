"""How steady the machine is. Shared hardware changes speed from one second to the next."""

import time
from timeit import timeit

from benchmarks.figures import Figure


def measure():
    times = []
    for _ in range(100):
        times.append(timeit("sum(range(1_000_000))", number=1) * 1000)
        time.sleep(0.1)
    yield Figure("A fixed loop on the idle machine: quickest of 100", min(times), "ms")
    yield Figure("The same: slowest", max(times), "ms")
