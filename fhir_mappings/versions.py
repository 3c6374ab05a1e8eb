"""Which of several copies of one resource counts."""

from collections import Counter, defaultdict

from fhir_mappings.resources import Clinical, Resource
from fhir_mappings.times import UnreadableError, seconds

# A resource's status only moves up this list. Any other comes before these.
_STAGE = {"final": 1, "completed": 1, "amended": 2, "corrected": 2, "cancelled": 3, "entered-in-error": 3}


def newest_versions(resources: list[Resource]) -> list[Resource]:
    """Drops a copy only where another is plainly later, so that the order of arrival never decides."""
    ids = [resource.id for resource in resources]
    if len(set(ids)) == len(ids):
        return resources
    repeated = {one for one, count in Counter(ids).items() if one and count > 1}
    copies: dict[str, list[Resource]] = defaultdict(list)
    for resource in resources:
        if resource.id in repeated:
            copies[resource.name].append(resource)
    single = [resource for resource in resources if resource.id not in repeated]
    return single + [version for versions in copies.values() for version in _latest(versions)]


def _latest(versions: list[Resource]) -> list[Resource]:
    """By `lastUpdated` if all of them have one, and then by status."""
    if all(version == versions[0] for version in versions[1:]):
        return versions[:1]
    try:
        updated = [seconds(version.last_updated or "") for version in versions]
    except UnreadableError:
        updated = [0] * len(versions)
    stages = [_STAGE.get(version.status, 0) if isinstance(version, Clinical) else 0 for version in versions]
    ranks = list(zip(updated, stages, strict=True))
    top = max(ranks)
    return [version for version, rank in zip(versions, ranks, strict=True) if rank == top]
