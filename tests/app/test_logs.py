import json
import sys

from tests.support.commands import run

LEAKY = """
import logging
from bot.app.logs import log_as_json

log_as_json("INFO", ["s3cret"])
try:
    raise ValueError("Bearer xoxb-12-ab")
except ValueError:
    logging.getLogger("bot").exception("signed with %s", "s3cret")
"""


def test_a_token_in_a_message_or_a_traceback_is_hidden():
    line = json.loads(run("-c", LEAKY, program=sys.executable).stderr)

    assert line["message"] == "signed with [hidden]"
    assert line["exc_info"].endswith("ValueError: Bearer [hidden]")
