# Every setting is in docs/configuration.md. Without a channel, the bot only answers commands.
# channel: "#alerts"
# cluster_name: prod-eu
