"""When an incident's timeline says that each member began and ended."""

from datetime import timedelta

from bot.diagnosis.text import plain
from bot.names import Lookup
from bot.tracking.past_issues import PastIssue
from bot.tracking.records import Quote, Story
from bot.tracking.timelines import Selection, timelines
from tests.support.builders import NOW


def test_members_join_by_the_minute_and_the_last_step_says_how_long_the_rest_took():
    story = Story(incident=Quote(NOW, "root", ("The pool is full.",)))
    ended = int(NOW.timestamp()) + 3600
    members = [
        PastIssue("", "ml", "Job", f"j{n}", "", "info", ended, 3600 - 60 * n, story=story)
        for n in range(7)
    ]
    [timeline] = timelines(Selection(Lookup(), timedelta(days=1), NOW, members, [], 0))
    steps = [((at - NOW) // timedelta(minutes=1), plain(what)) for at, what in timeline.steps]

    assert steps[:-1] == [
        (0, "Began: ml/j0."),
        (0, "The pool is full."),
        *((n, f"Joined: ml/j{n}.") for n in (1, 2, 3)),
        (4, "Joined: ml/j4, ml/j5 and ml/j6, over the next 2 min."),
    ]
    assert steps[-1][0] == 60
