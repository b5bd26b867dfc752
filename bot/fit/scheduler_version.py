"""Infers the scheduler's version, for filters whose rules changed between releases."""

from itertools import islice

from bot.model import Snapshot
from bot.model.memo import memoized
from bot.model.podspec import DEFAULT_SCHEDULER
from bot.parser import parse

_SAMPLE = 20


@memoized
def predates_1_24(snapshot: Snapshot) -> bool:
    """Whether the scheduler is older than 1.24, whose messages first mention preemption."""
    verdicts = (
        parse(pod.refusal.message)
        for pod in snapshot.unscheduled_pods()
        if pod.refusal and pod.spec.scheduler_name == DEFAULT_SCHEDULER
        if not pod.status.nominated_node_name  # a preemption that succeeds may go unmentioned
    )
    # A message from before an upgrade stays on its pod until the pod is tried again.
    sample = [*islice((verdict for verdict in verdicts if verdict.total_nodes), _SAMPLE)]
    return bool(sample) and all(verdict.preemption is None for verdict in sample)
