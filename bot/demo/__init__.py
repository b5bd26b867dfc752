"""A local stand-in for Slack, which the real bot talks to in the demo and in the tests."""

from bot.demo.standin import StandInSlack
from bot.demo.workspace import YOU, Call, Interaction, Message, Modal

__all__ = ["YOU", "Call", "Interaction", "Message", "Modal", "StandInSlack"]
