"""What is wrong with the watch itself, kept for as long as it is."""

from typing import Literal, NamedTuple

from sqlalchemy import Connection, delete, select

from cds_service.store.database import Database
from cds_service.store.schema import troubles

TroubleKind = Literal["stopped", "no_vitals", "no_labs", "empty_watch", "roster", "unlisted_server"]


class Trouble(NamedTuple):
    kind: TroubleKind
    text: str
    since: int
    noticed_at: int
    paged: bool


class Troubles:
    def __init__(self, database: Database, server: str) -> None:
        self._database, self._server = database, server
        self._all = select(*troubles.c[Trouble._fields]).where(troubles.c.server == server).order_by(troubles.c.kind)

    def current(self) -> dict[TroubleKind, Trouble]:
        with self._database.reading() as db:
            return self.load(db)

    def load(self, db: Connection) -> dict[TroubleKind, Trouble]:
        return {row.kind: Trouble._make(row) for row in db.execute(self._all)}

    def save(self, db: Connection, trouble: Trouble) -> None:
        db.execute(self._database.upsert(troubles, *Trouble._fields[1:]), {"server": self._server, **trouble._asdict()})

    def remove(self, db: Connection, kind: TroubleKind) -> None:
        db.execute(delete(troubles).where(troubles.c.server == self._server, troubles.c.kind == kind))
