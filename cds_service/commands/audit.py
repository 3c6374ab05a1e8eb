import sys
import time

import msgspec

from cds_service.settings import Settings
from cds_service.store import Store
from fhir_mappings.times import instant
from models.chart.measures import DAY

_PRINTED = ("id", "at", "server", "patient", "action", "who", "detail")


def audit(settings: Settings, days: float) -> None:
    store = Store(settings.database_url.get_secret_value(), settings.fhir_url or "")
    for event in store.events.since(time.time() - days * DAY):
        line = {name: getattr(event, name) for name in _PRINTED if getattr(event, name)} | {"at": instant(event.at)}
        sys.stdout.buffer.write(msgspec.json.encode(line) + b"\n")
