"""The commands. Each imports what it needs when it runs, so that `--help` and `parse` are quick."""

import sys

from bot.cli.commands import explain, pending_bot, run


def main() -> None:
    sys.exit(run(pending_bot, "pending-bot", sys.argv[1:]))


def kubectl_pending() -> None:
    sys.exit(run(explain, "kubectl pending", sys.argv[1:]))
