"""The policy's key `resettle.schedulerConfig`."""

import msgspec

from resettle.errors import InputError
from resettle.policy.ready import named_file
from resettle.policy.scheduler.model import SchedulerProfile
from resettle.policy.syntax.types import Json, ValueType
from resettle.policy.syntax.value import Value

Profiles = tuple[SchedulerProfile, ...]


class _Setting(ValueType):
    """People name a file. It is written as the profiles in that, so that a plan needs no file."""

    def read(self, value: Value) -> Profiles:
        from resettle.policy.scheduler.load import read_configuration  # which needs the model

        path = None if value.node.items else named_file(value, "schedulers")
        try:
            if path:
                return read_configuration(path, value.source.warn).profiles
            return msgspec.convert(value.node.plain(), Profiles)
        except (InputError, msgspec.ValidationError) as error:
            raise value.error(str(error)) from error

    def write(self, data: Profiles) -> list[Json]:
        return msgspec.json.decode(msgspec.json.encode(data), type=list[Json])

    def schema(self) -> Json:
        return {"type": ["string", "array"]}


SCHEDULER_CONFIG = _Setting()


def laid_over(base: Profiles | None, own: Profiles) -> Profiles:
    """A profile takes the place of the inherited one of its name."""
    return tuple({profile.name: profile for profile in (*(base or ()), *own)}.values())
