"""The leader's pass over one cluster: it updates the issues' state, then notifies Slack."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime

from bot.slack.metrics import ACK_SECONDS, ISSUE_SECONDS
from bot.slack.outages import OutageNotifier
from bot.slack.publisher import DigestPublisher
from bot.slack.updater import DigestUpdater
from bot.slack.weekly import WeeklyReporter
from bot.tracking import digests, waits
from bot.tracking.cluster_view import ClusterView, Issues
from bot.tracking.history import History
from bot.tracking.lifecycle import Delays, advance
from bot.tracking.past_issues import PastIssue
from bot.tracking.records import Changes, Episode, State
from bot.tracking.routing import Router, Schedule
from bot.tracking.state_cache import StateCache


@dataclass(frozen=True)
class Dispatcher:
    """Not thread-safe. It never sleeps: what Slack cannot take now waits for a later pass."""

    cluster_keys: Collection[str]
    cache: StateCache
    history: History
    router: Router
    delays: Delays
    outages: OutageNotifier
    publisher: DigestPublisher
    updater: DigestUpdater
    reporter: WeeklyReporter
    _waits: dict[str, waits.Waits] = field(default_factory=dict)  # by cluster

    def run(self, view: ClusterView, issues: Issues, due: Collection[Schedule]) -> set[Schedule]:
        """Returns the schedules whose digests are still due."""
        issues = waits.with_wait_starts(issues, self._update_waits(view, issues))
        state = self.cache.state
        changes = advance(state, view, issues, self.delays)
        self.cache.stage(changes)
        self._record(state, changes, view.now)
        self.outages.notify(view)
        still_due = self.publisher.publish(view, issues, due) if view.current else set(due)
        if view.health.synced:
            still_due.update(*map(self.router.schedules_of, self.updater.update(view, issues)))
            self.reporter.post_due(view.now)
        self.cache.stage(digests.prune(self.cache.state, self.cluster_keys, view.now))
        return still_due

    def stand_by(self) -> None:
        """Forgets what another leader is about to outdate."""
        self._waits.clear()
        self.updater.forget()
        self.publisher.undelivered.clear()

    def _record(self, before: State, changes: Changes, now: datetime) -> None:
        for episode in changes.put:
            if not isinstance(episode, Episode):
                continue
            old = before.open_episodes.get(episode.issue)
            if old and old.id != episode.id:  # a twin, begun on another replica
                continue
            past = PastIssue.of(episode, now)
            is_first = not (past.long_standing or (old and old.acknowledged))
            if past.seconds_to_ack is not None and is_first:
                ACK_SECONDS.labels(episode.level or past.severity).observe(past.seconds_to_ack)
            if episode.fate and (episode.peak or episode.told):
                self.history.add([past])
                if not past.long_standing:
                    ISSUE_SECONDS.labels(past.cause, past.severity).observe(past.seconds)

    def _update_waits(self, view: ClusterView, issues: Issues) -> waits.Waits:
        key, state = view.cluster.key, self.cache.state
        known = self._waits[key] if key in self._waits else waits.stored_waits(state, key, view.now)
        if view.current:
            known = waits.update_waits(known, issues, view.now, self.delays.resolve)
            self._waits[key] = known
            self.cache.stage(waits.store_waits(state, key, known, issues))
        return known
