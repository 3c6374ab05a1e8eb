"""Each patient's place on the roster, latest assessment and episodes. Change a row only under the lock of its key."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Connection, Row, bindparam, select, update

from cds_service.store.database import Database
from cds_service.store.listing import Listing
from cds_service.store.schema import episodes, patients
from models.assessment import Assessment, Tier
from models.chart.measures import DAY
from models.policy.episodes import Alert, Briefing, Episode

LISTED_AFTER_HOOK_SECONDS = DAY
_EPISODE_FIELDS = Episode.__struct_fields__
_ROWS = select(
    *(column for column in patients.c if column.name != "assessment"),
    *(episodes.c[name].label(f"episode_{name}") for name in _EPISODE_FIELDS),
).outerjoin(episodes, (episodes.c.key == patients.c.key) & episodes.c.closed_at.is_(None))
_BY_KEYS = _ROWS.where(patients.c.key.in_(bindparam("keys", expanding=True)))


def key_of(server: str, patient: str) -> str:
    return hashlib.sha256(f"{server} {patient}".encode()).hexdigest()[:24]


@dataclass
class PatientRow:
    server: str
    id: str
    rostered_by: list[str] | None = None
    """Their Encounters, or the Group or List. Empty if a hook put them on the roster; None if they are not on it."""
    watched: bool = False
    seen_at: int | None = None
    assessed_at: int | None = None
    born: int | None = None
    merged_into: str | None = None
    listing: Listing | None = None
    alert: Alert = field(default_factory=Alert)
    written_tier: Tier | None = None
    written_at: int | None = None

    @property
    def key(self) -> str:
        return key_of(self.server, self.id)


@dataclass
class BoardRow:
    """A patient who has been assessed, as the board and the metrics need them."""

    key: str
    server: str
    listing: Listing
    alert: Alert
    written_tier: Tier | None
    merged_into: str | None


class Patients:
    def __init__(self, database: Database, server: str) -> None:
        self._database, self._server = database, server
        self._own = patients.c.server == server

    def load(self, db: Connection, server: str, ids: Sequence[str]) -> list[PatientRow]:
        """In the order of `ids`, with a new row for anyone who has none."""
        found = {row.id: _row(row) for row in db.execute(_BY_KEYS, {"keys": [key_of(server, one) for one in ids]})}
        return [found.get(patient) or PatientRow(server, patient) for patient in ids]

    def load_by_episode(self, db: Connection, episode: str) -> PatientRow | None:
        """While the episode is open."""
        row = db.execute(_ROWS.where(episodes.c.id == episode)).first()
        return _row(row) if row else None

    def namesakes(self, db: Connection, patient: PatientRow) -> list[PatientRow]:
        """Those of other servers with the same id and time of birth, and an open episode."""
        same = (patients.c.id == patient.id) & (patients.c.born == patient.born) & (patients.c.server != patient.server)
        return [_row(row) for row in db.execute(_ROWS.where(same, episodes.c.id.is_not(None)))]

    def save(self, db: Connection, row: PatientRow, assessment: Assessment | None = None) -> None:
        columns: dict[str, Any] = {
            "rostered_by": _json(row.rostered_by),
            "watched": row.watched,
            "seen_at": row.seen_at,
            "assessed_at": row.assessed_at,
            "born": row.born,
            "merged_into": row.merged_into,
            "briefing": _json(row.alert.briefing),
        }
        if assessment:
            columns |= {"assessment": _json(assessment), "listing": _json(row.listing)}
        key = row.key
        db.execute(
            self._database.upsert(patients, *columns), {"key": key, "server": row.server, "id": row.id, **columns}
        )
        if row.alert.episode:
            episode = {"key": key, **msgspec.structs.asdict(row.alert.episode)}
            db.execute(self._database.upsert(episodes, "key", *_EPISODE_FIELDS[1:]), episode)

    def assessment(self, db: Connection, key: str) -> Assessment:
        stored = db.execute(select(patients.c.assessment).where(patients.c.key == key)).scalar_one()
        return msgspec.json.decode(stored, type=Assessment)

    def note_written(self, patient: str, tier: Tier, at: int) -> None:
        with self._database.writing() as db:
            row = update(patients).where(patients.c.key == key_of(self._server, patient))
            db.execute(row.values(written_tier=tier, written_at=at))

    def roster(self) -> dict[str, list[str]]:
        """Each patient on it, with what put them there."""
        on_it = select(*patients.c["id", "rostered_by"]).where(self._own, patients.c.rostered_by.is_not(None))
        with self._database.reading() as db:
            return {row.id: _decode_names(row.rostered_by) for row in db.execute(on_it)}

    def merges(self, among: Collection[str] | None = None) -> dict[str, str]:
        """From each merged id to the one that survives."""
        merged: ColumnElement[bool] = patients.c.merged_into.is_not(None) & self._own
        if among is not None:
            merged &= patients.c.key.in_([key_of(self._server, patient) for patient in among])
        with self._database.reading() as db:
            return {
                row.id: row.merged_into for row in db.execute(select(*patients.c["id", "merged_into"]).where(merged))
            }

    def unseen_since(self, moment: int) -> list[tuple[str, str]]:
        """The server and id of those whom only hooks assessed, and none since then."""
        unseen = select(*patients.c["server", "id"]).where(
            patients.c.rostered_by.is_(None), patients.c.seen_at < moment
        )
        with self._database.reading() as db:
            return [(row.server, row.id) for row in db.execute(unseen)]

    def listed(self, now: float | None = None) -> list[BoardRow]:
        """The watched and, given the time, those seen lately in a hook."""
        shown = self._own & patients.c.watched
        if now is not None:
            shown |= patients.c.seen_at.between(now - LISTED_AFTER_HOOK_SECONDS, now + LISTED_AFTER_HOOK_SECONDS)
        with self._database.reading() as db:
            return [_board_row(row) for row in db.execute(_ROWS.where(shown, patients.c.listing.is_not(None)))]

    def find(self, key: str) -> tuple[BoardRow, Assessment] | None:
        with self._database.reading() as db:
            row = db.execute(_ROWS.add_columns(patients.c.assessment).where(patients.c.key == key)).first()
        return (_board_row(row), msgspec.json.decode(row.assessment, type=Assessment)) if row and row.listing else None


_decode_listing = msgspec.json.Decoder(Listing).decode
_decode_briefing = msgspec.json.Decoder(Briefing).decode
_decode_names = msgspec.json.Decoder(list[str]).decode


def _row(row: Row[Any]) -> PatientRow:
    return PatientRow(
        server=row.server,
        id=row.id,
        rostered_by=None if row.rostered_by is None else _decode_names(row.rostered_by),
        watched=row.watched,
        seen_at=row.seen_at,
        assessed_at=row.assessed_at,
        born=row.born,
        merged_into=row.merged_into,
        listing=_decode_listing(row.listing) if row.listing else None,
        alert=_alert(row),
        written_tier=row.written_tier,
        written_at=row.written_at,
    )


def _board_row(row: Row[Any]) -> BoardRow:
    return BoardRow(row.key, row.server, _decode_listing(row.listing), _alert(row), row.written_tier, row.merged_into)


def _alert(row: Row[Any]) -> Alert:
    briefing = _decode_briefing(row.briefing) if row.briefing else Briefing()
    if row.episode_id is None:
        return Alert(briefing)
    return Alert(briefing, Episode(*(getattr(row, f"episode_{name}") for name in _EPISODE_FIELDS)))


def _json(value: object) -> str | None:
    return None if value is None else msgspec.json.encode(value).decode()
