display_information:
  name: pending-bot
  description: Says why your Kubernetes pods are Pending, and what will get them running.
features:
  bot_user:
    display_name: pending-bot
  slash_commands:
    - command: /pending
      description: Why are my pods stuck?
      usage_hint: "[namespace[/workload]] | -A | acked | help"
      should_escape: false
oauth_config:
  scopes:
    bot:
      - chat:write
      - commands
settings:
  interactivity:
    is_enabled: true
  socket_mode_enabled: true
