"""The stored copy of each watched patient's record, and which parts of a record the server has been giving."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, select
from sqlalchemy.exc import SQLAlchemyError

from cds_service.store.database import Database
from cds_service.store.patients import key_of
from cds_service.store.schema import offers, patients, records

_KEYS = records.c.key.in_(bindparam("keys", expanding=True))
_PACKED = select(records.c.key, records.c.record).where(_KEYS)
_MERGED = select(patients.c.id, patients.c.merged_into).where(
    patients.c.server == bindparam("server"), patients.c.merged_into.in_(bindparam("ids", expanding=True))
)
_OFFERS = select(offers).where(offers.c.server == bindparam("server"))


class Offer(NamedTuple):
    part: str
    to_hook_token: bool
    """Or else to the service's own credentials."""


class Copy(NamedTuple):
    patient: str
    packed: bytes | None
    merged: list[str]
    """The ids that were merged into this one."""


class Copies:
    def __init__(self, database: Database, server: str) -> None:
        self._database, self._server = database, server
        self._last_offers = self._load_offers()

    def load(self, ids: Sequence[str]) -> list[Copy]:
        keys = {patient: key_of(self._server, patient) for patient in ids}
        with self._database.reading() as db:
            packed = {row.key: row.record for row in db.execute(_PACKED, {"keys": list(keys.values())})}
            merged = self.merged_into(db, ids)
        return [Copy(patient, packed.get(key), merged[patient]) for patient, key in keys.items()]

    def merged_into(self, db: Connection, ids: Sequence[str]) -> dict[str, list[str]]:
        """For each patient, the ids that were merged into theirs."""
        merged: dict[str, list[str]] = {patient: [] for patient in ids}
        for row in db.execute(_MERGED, {"server": self._server, "ids": ids}):
            merged[row.merged_into].append(row.id)
        return merged

    def sizes(self, ids: Sequence[str]) -> dict[str, int]:
        """In resources, of those that are stored."""
        ids_by_key = {key_of(self._server, patient): patient for patient in ids}
        with self._database.reading() as db:
            rows = db.execute(select(records.c.key, records.c.size).where(_KEYS), {"keys": list(ids_by_key)})
            return {ids_by_key[row.key]: row.size for row in rows}

    def with_backlog(self) -> list[str]:
        found = select(patients.c.id).join(records, records.c.key == patients.c.key)
        with self._database.reading() as db:
            return list(db.scalars(found.where(patients.c.server == self._server, records.c.has_backlog)))

    def save(self, db: Connection, key: str, packed: bytes, size: int, *, has_backlog: bool) -> None:
        columns = {"record": packed, "size": size, "has_backlog": has_backlog}
        db.execute(self._database.upsert(records, *columns), {"key": key, **columns})

    def remove(self, db: Connection, key: str) -> None:
        db.execute(delete(records).where(records.c.key == key))

    def offers(self) -> dict[Offer, int | None]:
        """Each with the time since which it has been refused. As last loaded, if the database cannot be reached."""
        with suppress(SQLAlchemyError):
            self._last_offers = self._load_offers()
        return self._last_offers

    def save_offers(self, db: Connection, news: Mapping[Offer, int | None]) -> None:
        rows = [{"server": self._server, **offer._asdict(), "refused_since": news[offer]} for offer in sorted(news)]
        if rows:
            db.execute(self._database.upsert(offers, "refused_since"), rows)

    def _load_offers(self) -> dict[Offer, int | None]:
        with self._database.reading() as db:
            rows = db.execute(_OFFERS, {"server": self._server})
            return {Offer(row.part, row.to_hook_token): row.refused_since for row in rows}
