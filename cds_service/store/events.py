"""The audit: every card, look, alert and answer, in the order that they happened."""

import uuid
import zlib
from collections.abc import Collection, Iterator
from importlib.resources import files
from typing import Any, Literal, NamedTuple

import msgspec
from sqlalchemy import ColumnElement, Connection, select

from cds_service.store.database import Database
from cds_service.store.schema import events
from models.assessment import Assessment

Action = Literal[
    "shown", "withheld", "viewed",
    "opened", "opened quietly", "worsened", "reminded", "answered", "treated", "recovered", "left", "lapsed", "merged",
]  # fmt: skip
RINGS: tuple[Action, ...] = ("opened", "worsened", "reminded")
OF_ALERTS: tuple[Action, ...] = (
    *RINGS,
    "opened quietly",
    "answered",
    "treated",
    "recovered",
    "left",
    "lapsed",
    "merged",
)

# Text that most assessments share, which zlib refers to in place of storing it. Stored events need it: never edit it.
_USUAL_TEXT = (files("cds_service.store") / "usual_assessment.txt").read_bytes().strip()


class Event(NamedTuple):
    id: str
    at: int
    server: str
    patient: str | None
    action: Action
    who: str | None = None
    detail: Any = None
    episode: str | None = None
    ring: int | None = None
    """Of a card: the ring that an answer to it answers."""


def new_id() -> str:
    return str(uuid.uuid4())


class Events:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, db: Connection, event: Event, assessment: Assessment | None = None) -> bool:
        """Returns False for a repeat, whose id is there already. `assessment` is read back as part of the detail."""
        row = event._asdict() | {"detail": msgspec.json.encode(event.detail).decode(), "assessment": None}
        if assessment:
            packer = zlib.compressobj(zdict=_USUAL_TEXT)
            row["assessment"] = packer.compress(msgspec.json.encode(assessment)) + packer.flush()
        return (
            db.execute(self._database.upsert(events), row, execution_options={"preserve_rowcount": True}).rowcount == 1
        )

    def note(self, event: Event) -> None:
        with self._database.writing() as db:
            self.add(db, event)

    def get(self, event_id: str) -> Event | None:
        found = list(self._find(events.c.id == event_id))
        return found[0] if found else None

    def of_patients(self, server: str, ids: Collection[str]) -> list[Event]:
        """Their alerts and answers."""
        return list(self._find(events.c.server == server, events.c.patient.in_(ids), events.c.action.in_(OF_ALERTS)))

    def since(self, at: float, actions: Collection[Action] = ()) -> Iterator[Event]:
        return self._find(events.c.at >= at, *([events.c.action.in_(actions)] if actions else []))

    def _find(self, *conditions: ColumnElement[bool]) -> Iterator[Event]:
        found = select(*events.c[Event._fields], events.c.assessment).where(*conditions).order_by(events.c.at)
        with self._database.reading() as db:
            for *columns, assessment in db.execute(found, execution_options={"yield_per": 500}):
                event = Event(*columns)
                detail = msgspec.json.decode(event.detail)
                if assessment:
                    detail["assessment"] = msgspec.json.decode(
                        zlib.decompressobj(zdict=_USUAL_TEXT).decompress(assessment)
                    )
                yield event._replace(detail=detail)
