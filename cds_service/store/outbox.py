"""Pages waiting to go out. One is written in the same transaction as its alert, and removed only once it is sent."""

from typing import Literal, NamedTuple

from sqlalchemy import Connection, delete, func, select, update

from cds_service.store.database import Database
from cds_service.store.schema import outbox

SECONDS_TO_SEND = 30
LONGEST_WAIT_SECONDS = 300
FURTHEST_DUE_SECONDS = 20 * 60
"""No page is put off for longer. One that seems to be was written by a clock that ran ahead, and is due."""


class Page(NamedTuple):
    id: str
    kind: Literal["alert", "reminder", "trouble"]
    key: str | None
    ward: str
    text: str
    """For an alert, the bed."""
    due_at: int
    attempts: int = 0


class Outbox:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, db: Connection, *pages: Page) -> None:
        db.execute(self._database.upsert(outbox), [page._asdict() for page in pages])

    def ward_to_remind(self, db: Connection, key: str) -> str | None:
        """None if no reminder is waiting."""
        ward: str | None = db.scalar(select(outbox.c.ward).where(outbox.c.key == key, outbox.c.kind == "reminder"))
        return ward

    def withdraw_reminders(self, db: Connection, key: str) -> None:
        db.execute(delete(outbox).where(outbox.c.key == key, outbox.c.kind == "reminder"))

    def readdress(self, db: Connection, key: str, new_key: str) -> None:
        db.execute(update(outbox).where(outbox.c.key == key).values(key=new_key))

    def claim(self, now: int) -> Page | None:
        """The next that is due. If the sender dies, it falls due again."""
        waiting = outbox.c.due_at.between(now + 1, now + FURTHEST_DUE_SECONDS)
        due = select(outbox).where(~waiting).order_by(outbox.c.attempts, outbox.c.due_at).limit(1)
        with self._database.reading() as db:
            if db.execute(due).first() is None:
                return None
        with self._database.writing("outbox") as db:
            if (row := db.execute(due).first()) is None:
                return None
            db.execute(
                update(outbox)
                .where(outbox.c.id == row.id)
                .values(due_at=now + SECONDS_TO_SEND, attempts=row.attempts + 1)
            )
            return Page(*row)

    def settle(self, page: Page, now: int, *, sent: bool) -> None:
        wait = min(5 * 2 ** min(page.attempts, 10), LONGEST_WAIT_SECONDS)
        with self._database.writing() as db:
            db.execute(
                (delete(outbox) if sent else update(outbox).values(due_at=now + wait)).where(outbox.c.id == page.id)
            )

    def depth(self, now: int) -> int:
        """Not counting reminders whose time has not come."""
        with self._database.reading() as db:
            return db.scalar(select(func.count()).where((outbox.c.due_at <= now) | (outbox.c.attempts > 0))) or 0
