"""Days, times of day and time zones."""

import re
import zoneinfo

from resettle.policy.syntax.types import Parsed
from resettle.policy.syntax.value import suggestion

_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_TIME = r"([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00"


def _parse_day(text: str) -> int:
    for number, day in enumerate(_DAYS):
        if text.capitalize() in (day, day[:3]):
            return number
    raise ValueError("expected a day such as Mon or Monday")


def _parse_time(text: str) -> int:
    if not re.fullmatch(_TIME, text):
        raise ValueError("expected a time of day such as 22:30")
    hours, minutes = text.split(":")
    return int(hours) * 60 + int(minutes)


def _parse_time_zone(text: str) -> str:
    # `localtime` is a file beside the zones on some systems, and differs between machines.
    zones = zoneinfo.available_timezones() - {"localtime"}
    if text in zones:
        return text
    hint = suggestion(text, zones)
    example = f"({hint})" if hint.startswith("did") else "such as Europe/Paris"
    raise ValueError(f"expected an IANA time zone {example}")


DAY = Parsed(_parse_day, lambda number: _DAYS[number][:3])
TIME_OF_DAY = Parsed(_parse_time, lambda minute: f"{minute // 60:02}:{minute % 60:02}", _TIME)
TIME_ZONE = Parsed(_parse_time_zone, str)
