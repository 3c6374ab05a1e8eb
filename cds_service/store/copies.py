"""The stored copy of each watched patient's record, and which parts of a record the server has been giving."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, select

from cds_service.store.database import Database
from cds_service.store.patients import key_of
from cds_service.store.schema import offers, patients, records

_KEYS = records.c.key.in_(bindparam("keys", expanding=True))
_PACKED = select(records.c.key, records.c.record).where(_KEYS)
_MERGED = select(patients.c.id, patients.c.merged_into).where(
    patients.c.server == bindparam("server"), patients.c.merged_into.in_(bindparam("ids", expanding=True))
)
_OFFERS = select(offers.c.part, offers.c.refused_since).where(offers.c.server == bindparam("server"))


class Copy(NamedTuple):
    patient: str
    packed: bytes | None
    merged: list[str]
    """The ids that were merged into this one."""


class Copies:
    def __init__(self, database: Database, server: str) -> None:
        self._database, self._server = database, server
        self.last_offers: dict[str, int | None] = {}
        """As last loaded, for when the database cannot be reached."""
        self.offers()

    def load(self, ids: Sequence[str]) -> list[Copy]:
        keys = {patient: key_of(self._server, patient) for patient in ids}
        with self._database.reading() as db:
            packed = {row.key: row.record for row in db.execute(_PACKED, {"keys": list(keys.values())})}
            merges = db.execute(_MERGED, {"server": self._server, "ids": ids}).all()
        return [
            Copy(patient, packed.get(key), [merge.id for merge in merges if merge.merged_into == patient])
            for patient, key in keys.items()
        ]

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

    def offers(self) -> dict[str, int | None]:
        with self._database.reading() as db:
            self.last_offers = {row.part: row.refused_since for row in db.execute(_OFFERS, {"server": self._server})}
        return self.last_offers

    def save_offers(self, db: Connection, news: Mapping[str, int | None]) -> None:
        rows = [{"server": self._server, "part": part, "refused_since": news[part]} for part in sorted(news)]
        if rows:
            db.execute(self._database.upsert(offers, "refused_since"), rows)
