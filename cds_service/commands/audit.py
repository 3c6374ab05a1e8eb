import sys
import time

import msgspec

from cds_service.settings import Settings
from cds_service.store import Store
from fhir_mappings.times import instant
from models.chart.measures import DAY


def audit(settings: Settings, days: float) -> None:
    store = Store(settings.database_url.get_secret_value(), settings.fhir_url or "")
    for event in store.events.since(time.time() - days * DAY):
        line = {name: value for name, value in event._asdict().items() if value} | {"at": instant(event.at)}
        sys.stdout.buffer.write(msgspec.json.encode(line) + b"\n")
