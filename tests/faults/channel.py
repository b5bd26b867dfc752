"""What people do and see in Slack, with a patience fit for a loaded machine."""

from tests.faults.replica import PATIENCE


def ask(slack, line="/pending shop", **options):
    return slack.command(line, **options).answer(timeout=PATIENCE)


def ask_until(slack, line, words, **options):
    def answer():
        message = ask(slack, line, **options)
        return words in message.readable and message

    return slack.wait_for(answer, PATIENCE)


def saying(slack, words, channel=None):
    return [each for each in slack.messages(channel) if words in each.readable]


def posted(slack, words, channel=None):
    """Waits for a message with these words, new or edited, and returns the latest."""
    return slack.wait_for(lambda: saying(slack, words, channel), PATIENCE)[-1]


def wait_for_last_word(slack, words, channel=None):
    slack.wait_for(
        lambda: any(words in it.readable for it in slack.messages(channel)[-1:]), PATIENCE
    )


def acknowledge(slack, message, **options):
    """Returns the words that the click drew."""
    return slack.click(message, "Acknowledge", **options).answer(timeout=PATIENCE).readable


def ever_sent(slack):
    """Everything, including what a later edit took back."""
    return str([call.arguments for call in slack.calls()])
