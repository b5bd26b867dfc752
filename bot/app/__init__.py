"""The wiring: it joins clusters, state and Slack into a running bot."""
