from datetime import datetime

import pytest

from resettle.apply.windows import is_open, next_opening
from resettle.policy.model import Window

FRIDAY_NIGHT = Window((4,), 22 * 60, 4 * 60, "Europe/Paris")
SUNDAY_EARLY = Window((6,), 2 * 60 + 30, 4 * 60, "Europe/Paris")
ALL_MONDAY = Window((0,), 0, 0)


@pytest.mark.parametrize(
    ("window", "time", "expected"),
    [
        (FRIDAY_NIGHT, "2026-01-09T20:59Z", False),
        (FRIDAY_NIGHT, "2026-01-09T21:00Z", True),
        (FRIDAY_NIGHT, "2026-01-10T02:59Z", True),  # on Saturday
        (FRIDAY_NIGHT, "2026-01-10T03:00Z", False),
        (FRIDAY_NIGHT, "2026-01-09T02:00Z", False),  # Friday, but Thursday's night
        (FRIDAY_NIGHT, "2026-07-10T20:00Z", True),  # summer time
        (SUNDAY_EARLY, "2026-03-29T00:59Z", False),
        (SUNDAY_EARLY, "2026-03-29T01:00Z", True),  # the clocks jump over 02:30
        (ALL_MONDAY, "2026-01-05T23:59Z", True),
        (ALL_MONDAY, "2026-01-06T00:00Z", False),
    ],
)
def test_a_window_follows_its_own_wall_clock(window, time, expected):
    assert is_open([window], datetime.fromisoformat(time)) is expected


def test_without_windows_any_time_will_do():
    assert is_open([], datetime.fromisoformat("2026-01-06T00:00Z"))


@pytest.mark.parametrize(
    ("time", "opening"),
    [
        ("2026-01-06T00:00Z", "2026-01-09T22:00:00+01:00"),
        ("2026-01-10T12:00Z", "2026-01-12T00:00:00+00:00"),
    ],
)
def test_the_next_opening_is_the_earliest_of_any_window(time, opening):
    found = next_opening([FRIDAY_NIGHT, ALL_MONDAY], datetime.fromisoformat(time))
    assert found.isoformat() == opening
