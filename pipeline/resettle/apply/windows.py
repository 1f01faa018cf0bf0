"""Maintenance windows. They follow the wall clock of their time zone, daylight saving included."""

from collections.abc import Sequence
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

from resettle.policy.model import Window


def is_open(windows: Sequence[Window], now: datetime) -> bool:
    """Whether evictions may start. With no windows they always may."""
    return not windows or any(_covers(window, now) for window in windows)


def next_opening(windows: Sequence[Window], now: datetime) -> datetime | None:
    """When the next window opens, in that window's time zone."""
    openings = []
    for window in windows:
        zone = ZoneInfo(window.time_zone)
        midnight = datetime.combine(now.astimezone(zone).date(), time(), zone)
        for days in range(8):
            opening = midnight + timedelta(days=days, minutes=window.start_minute)
            if opening.weekday() in window.days and opening.astimezone(UTC) > now:
                openings.append(opening)
    return min(openings, default=None)


def _covers(window: Window, now: datetime) -> bool:
    local = now.astimezone(ZoneInfo(window.time_zone))
    minute, today = local.hour * 60 + local.minute, local.weekday()
    if window.start_minute < window.end_minute:
        return today in window.days and window.start_minute <= minute < window.end_minute
    opened_today = today in window.days and minute >= window.start_minute
    opened_yesterday = (today - 1) % 7 in window.days and minute < window.end_minute
    return opened_today or opened_yesterday
