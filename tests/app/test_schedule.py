from datetime import UTC, datetime, timedelta

import pytest

from bot.app.schedule import trigger_for


def firings(line, zone, start, count):
    trigger, previous, found = trigger_for(line, zone), None, []
    for _ in range(count):
        previous = trigger.get_next_fire_time(previous, previous or start)
        found.append(f"{previous:%a %d %H:%M}")
    return found


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("0 9 * * 1-5", ["Fri 30 09:00", "Mon 02 09:00", "Tue 03 09:00"]),
        ("0 9 * * 7", ["Sun 01 09:00", "Sun 08 09:00"]),
        ("0 9 4 * 1", ["Mon 02 09:00", "Wed 04 09:00"]),
        ("30 1 * * *", ["Sat 31 01:30", "Sun 01 01:30", "Mon 02 01:30"]),  # Clocks go back.
    ],
)
def test_cron_lines_mean_what_they_mean_to_cron(line, expected):
    start = datetime(2026, 10, 30, 12, tzinfo=UTC)
    assert firings(line, "America/New_York", start, len(expected)) == expected


def test_an_interval():
    start = datetime(2026, 10, 30, 12, tzinfo=UTC)
    trigger = trigger_for(timedelta(minutes=5), "UTC")
    assert trigger.get_next_fire_time(start, start) == start + timedelta(minutes=5)
