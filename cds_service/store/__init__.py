"""What the service remembers. Every patient is kept under their FHIR server, so that two servers' never mix."""

import secrets as randomness
import time

from sqlalchemy import delete, select

from cds_service.store.database import Database
from cds_service.store.events import Events
from cds_service.store.outbox import Outbox
from cds_service.store.patients import Patients
from cds_service.store.rounds import Rounds
from cds_service.store.schema import census, events, patients, secrets, used_tokens
from models.chart.measures import DAY

LAPSE_AFTER_DAYS = 3


class Store:
    def __init__(self, url: str, server: str, *, paging: bool = False) -> None:
        self.database = Database(url)
        self.events = Events(self.database)
        self.outbox = Outbox(self.database, in_use=paging)
        self.patients = Patients(self.database, self.events, self.outbox, server)
        self.rounds = Rounds(self.database, self.outbox, server)

    def first_use(self, digest: str, expires_at: float) -> bool:
        with self.database.writing() as db:
            row = {"digest": digest, "expires_at": int(min(expires_at, 2**40))}
            return (
                db.execute(
                    self.database.upsert(used_tokens), row, execution_options={"preserve_rowcount": True}
                ).rowcount
                == 1
            )

    def session_secret(self) -> str:
        """Made once, and the same for every worker and machine."""
        with self.database.writing() as db:
            db.execute(self.database.upsert(secrets), {"name": "session", "value": randomness.token_hex(32)})
            return str(db.scalar(select(secrets.c.value).where(secrets.c.name == "session")))

    def tidy(self, now: int, retention_days: int) -> None:
        self.patients.lapse(now - LAPSE_AFTER_DAYS * DAY, now)
        oldest = now - retention_days * DAY
        with self.database.writing() as db:
            db.execute(delete(used_tokens).where(used_tokens.c.expires_at < time.time() - 60))
            db.execute(delete(events).where(events.c.at < oldest))
            db.execute(delete(census).where(census.c.day < oldest // DAY))
            db.execute(
                delete(patients).where(
                    ~patients.c.watched, patients.c.seen_at.is_(None), patients.c.assessed_at < oldest
                )
            )
