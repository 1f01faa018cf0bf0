"""The policy that a drain follows."""

from msgspec.structs import asdict, replace

from resettle.policy.model import Evictor, Policy, Profile

_CLAIMS = "PodsWithPVC"


def lifted(own: Policy, ready: Policy) -> Policy:
    """`own`, less the protections of claims and volumes that the ready policy does without."""
    profiles = own.profiles
    if _CLAIMS not in ready.profiles[0].evictor.protections:
        profiles = tuple(Profile(p.name, _for_claims(p.evictor), p.strategies) for p in profiles)
    mine, theirs = own.settings.disposable_volumes, ready.settings.disposable_volumes
    more = {name: data for name, data in asdict(theirs).items() if data}
    more["names"] = tuple(dict.fromkeys((*mine.names, *theirs.names)))
    settings = replace(own.settings, disposable_volumes=replace(mine, **more))
    return replace(own, profiles=profiles, settings=settings)


def _for_claims(evictor: Evictor) -> Evictor:
    protections = tuple(each for each in evictor.protections if each != _CLAIMS)
    return replace(evictor, protections=protections, protected_storage_classes=())
