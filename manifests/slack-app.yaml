display_information:
  name: pending-bot
  description: Says why your Kubernetes pods are Pending, and what will get them running.
features:
  bot_user:
    display_name: pending-bot
  slash_commands:
    - command: /pending
      description: Why are my pods stuck?
      usage_hint: "[namespace, workload or pod] | acked | history | capacity | report | help"
      should_escape: false
  shortcuts:
    - type: message
      name: Explain pending pods
      description: Says why the pods or workloads that this message names are stuck
      callback_id: explain
oauth_config:
  scopes:
    bot:
      - app_mentions:read
      - chat:write
      - commands
      - users:read
settings:
  event_subscriptions:
    bot_events:
      - app_mention
  interactivity:
    is_enabled: true
  socket_mode_enabled: true
