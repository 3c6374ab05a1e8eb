"""Keeps a long record small. A monitor's Observations repeat the same codes, subject and values thousands of times."""

from collections.abc import Hashable
from typing import Any

from fhir_mappings import resources as fhir

_REPEATED = ("code", "category", "subject", "status", "meta", "value_quantity", "effective_date_time", "issued")


class Sharing:
    def __init__(self) -> None:
        self._seen: dict[Hashable, Any] = {}

    def shared(self, resource: fhir.Resource) -> fhir.Resource:
        """The same resource, now pointing at the first copy of each element that was seen before."""
        if type(resource) is fhir.Observation:
            for name in _REPEATED:
                element = getattr(resource, name)
                setattr(resource, name, self._seen.setdefault(element, element))
        return resource
