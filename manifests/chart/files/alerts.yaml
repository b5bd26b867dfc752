# The chart puts the matchers for the bot's own series in place of SELECTOR.
- alert: PendingBotBlind
  expr: max by (cluster) (pending_bot_cache_current{SELECTOR}) == 0
  for: 10m
  annotations:
    summary: pending-bot cannot read the cluster {{ $labels.cluster }}, so it reports nothing new.
- alert: PendingBotNotDelivering
  # A refused post is tried again only on its schedule, which may be daily, and an edit within 5m.
  expr: >-
    sum by (error) (pending_bot_undelivered_digests{SELECTOR}) > 0
    or sum by (error) (
    rate(pending_bot_slack_errors_total{SELECTOR, method=~"chat.postMessage|chat.update"}[10m])
    ) > 0
  for: 15m
  annotations:
    summary: Slack keeps refusing pending-bot's digests with {{ $labels.error }}.
- alert: PendingBotDisconnected
  expr: max(pending_bot_slack_connected{SELECTOR}) == 0
  for: 10m
  annotations:
    summary: No replica of pending-bot is connected to Slack, so commands and clicks fail.
- alert: PendingBotNoLeader
  expr: (sum(pending_bot_leader{SELECTOR}) or vector(0)) == 0
  for: 10m
  annotations:
    summary: No replica of pending-bot is running and leading, so no digest is posted.
- alert: PendingBotStateFailing
  expr: min(pending_bot_store_ok{SELECTOR}) == 0
  for: 10m
  annotations:
    summary: pending-bot cannot read or save its state, so acknowledgements fail.
