from prometheus_client import Counter, Histogram

SLACK_ERRORS = Counter(
    "pending_bot_slack_errors", "Calls to Slack that failed.", ["method", "error"]
)
DIGESTS = Counter("pending_bot_digests", "Digests posted.")
ANSWER_SECONDS = Histogram(
    "pending_bot_answer_seconds", "From the arrival of a command until Slack has its answer."
)
