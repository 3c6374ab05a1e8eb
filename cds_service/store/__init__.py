"""What the service remembers. Every patient is kept under their FHIR server, so that two servers' never mix."""

import secrets as randomness
import time

from sqlalchemy import Column, ColumnElement, delete, select

from cds_service.store.copies import Copies
from cds_service.store.database import WAIT_SECONDS, Database
from cds_service.store.events import Events
from cds_service.store.outbox import Outbox
from cds_service.store.patients import Patients
from cds_service.store.rounds import Rounds
from cds_service.store.schema import census, episodes, events, patients, secrets, used_tokens
from cds_service.store.troubles import Troubles
from models.chart.measures import DAY

DELETED_AT_ONCE = 200


class Store:
    def __init__(self, url: str, server: str) -> None:
        self.database = Database(url)
        self.patients = Patients(self.database, server)
        self.copies = Copies(self.database, server)
        self.events = Events(self.database)
        self.outbox = Outbox(self.database)
        self.rounds = Rounds(self.database, server)
        self.troubles = Troubles(self.database, server)

    def first_use(self, digest: str, expires_at: float, wait: float = WAIT_SECONDS) -> bool:
        row = {"digest": digest, "expires_at": int(min(expires_at, 2**40))}
        with self.database.writing(wait=wait) as db:
            added = db.execute(self.database.upsert(used_tokens), row, execution_options={"preserve_rowcount": True})
            return added.rowcount == 1

    def session_secret(self) -> str:
        """Made once, and the same for every worker and machine."""
        with self.database.writing() as db:
            db.execute(self.database.upsert(secrets), {"name": "session", "value": randomness.token_hex(32)})
            return str(db.scalar(select(secrets.c.value).where(secrets.c.name == "session")))

    def forget(self, before: int) -> None:
        """The events, closed episodes and former patients from before then."""
        self._delete(used_tokens.c.digest, used_tokens.c.expires_at < time.time() - 60)
        self._delete(events.c.id, events.c.at < before)
        self._delete(episodes.c.id, episodes.c.closed_at < before)
        self._delete(census.c.day, census.c.day < before // DAY)
        gone = patients.c.rostered_by.is_(None) & patients.c.seen_at.is_(None)
        self._delete(patients.c.key, gone & (patients.c.assessed_at < before))

    def _delete(self, identifier: Column[object], condition: ColumnElement[bool]) -> None:
        """A few rows at a time, with pauses, since SQLite has one write lock and hooks need it."""
        while True:
            with self.database.reading() as db:
                some = db.scalars(select(identifier).where(condition).limit(DELETED_AT_ONCE)).all()
            if not some:
                return
            with self.database.writing() as db:
                db.execute(delete(identifier.table).where(identifier.in_(some), condition))
            if len(some) < DELETED_AT_ONCE:
                return
            time.sleep(0.05)
