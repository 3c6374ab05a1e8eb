"""Each patient's latest assessment and alert. An alert moves on under the patient's lock, with its audit and page."""

import hashlib
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Connection, bindparam, delete, select, update

from cds_service.store.database import Database
from cds_service.store.events import Action, Event, Events, new_id
from cds_service.store.listing import Listing
from cds_service.store.outbox import Outbox
from cds_service.store.schema import patients, records
from models.assessment import TIERS, Assessment, Tier
from models.chart.measures import DAY
from models.policy import episodes as alerts
from models.policy.episodes import Answer, Signal, State

LISTED_AFTER_HOOK_SECONDS = DAY
_KEYS = patients.c.key.in_(bindparam("keys", expanding=True))
_BEFORE = select(*patients.c["key", "assessed_at", "tier_floor", "alert", "listing"]).where(_KEYS)
_LISTED = patients.c["key", "server", "listing", "alert", "written_tier"]


class Watched(NamedTuple):
    id: str
    seen_at: int | None = None
    written_tier: Tier | None = None
    written_at: int | None = None
    record: bytes | None = None


class Listed(NamedTuple):
    key: str
    server: str
    listing: Listing
    alert: State
    written_tier: Tier | None


class Saved(NamedTuple):
    assessment: Assessment | None
    """What now stands for the patient, if it is the one given or came of it."""
    alert: State


def key_of(server: str, patient: str) -> str:
    return hashlib.sha256(f"{server} {patient}".encode()).hexdigest()[:24]


class Patients:
    def __init__(self, database: Database, events: Events, outbox: Outbox, server: str) -> None:
        self._database, self._events, self._outbox, self._server = database, events, outbox, server
        self._watched = (patients.c.server == server) & patients.c.watched

    def watched_ids(self) -> list[str]:
        with self._database.reading() as db:
            return list(db.scalars(select(patients.c.id).where(self._watched).order_by(patients.c.id)))

    def merges(self) -> dict[str, str]:
        with self._database.reading() as db:
            merged = (patients.c.server == self._server) & patients.c.merged_into.is_not(None)
            return {
                row.id: row.merged_into for row in db.execute(select(*patients.c["id", "merged_into"]).where(merged))
            }

    def load(self, ids: Sequence[str]) -> list[Watched]:
        columns = select(*patients.c[Watched._fields[:-1]], records.c.record).outerjoin(
            records, records.c.key == patients.c.key
        )
        with self._database.reading() as db:
            rows = db.execute(columns.where(_KEYS), {"keys": [key_of(self._server, patient) for patient in ids]})
            known = {row.id: Watched._make(row) for row in rows}
        return [known.get(patient) or Watched(patient) for patient in ids]

    def listed(self, now: float | None = None) -> list[Listed]:
        """The watched and, given the time, those seen lately in a hook."""
        shown = self._watched if now is None else self._watched | (patients.c.seen_at > now - LISTED_AFTER_HOOK_SECONDS)
        with self._database.reading() as db:
            return [_listed(row) for row in db.execute(select(*_LISTED).where(shown, patients.c.listing.is_not(None)))]

    def find(self, key: str) -> tuple[Listed, Assessment] | None:
        with self._database.reading() as db:
            row = db.execute(select(*_LISTED, patients.c.assessment).where(patients.c.key == key)).first()
        return (_listed(row), msgspec.json.decode(row.assessment, type=Assessment)) if row and row.listing else None

    def save_round(self, assessments: Sequence[Assessment], packed: Mapping[str, bytes]) -> list[Saved]:
        """`packed` holds the records that changed."""
        with self._database.writing(*(key_of(self._server, one.patient) for one in assessments)) as db:
            if packed:
                rows = [{"key": key_of(self._server, patient), "record": record} for patient, record in packed.items()]
                db.execute(self._database.upsert(records, "record"), rows)
            return self._save(db, self._server, assessments, {"watched": True, "merged_into": None})

    def save_hook(
        self, server: str, assessment: Assessment, card: Callable[[State], Event | None], *, watch: bool
    ) -> State:
        """`card` gives the audit's entry for the reply, which depends on the alert."""
        seen: dict[str, Any] = {"seen_at": int(assessment.at.timestamp())} | ({"watched": True} if watch else {})
        with self._database.writing(key_of(server, assessment.patient)) as db:
            [(_, alert)] = self._save(db, server, [assessment], seen)
            self._events.add(db, *filter(None, [card(alert)]))
        return alert

    def answer(self, event: Event, answer: Answer, ring: int | None) -> None:
        """It is always recorded, but silences only the very ring that it was given to."""
        key = key_of(event.server, str(event.patient))
        with self._database.writing(key, durable=True) as db:
            row = db.execute(_BEFORE, {"keys": [key]}).first()
            state = _state(row.alert if row else None)
            if state.ringing and state.rings == ring and not self._events.get(event.id):
                event = event._replace(detail=event.detail | {"waited": max(event.at - state.rang_at, 0)})
                db.execute(
                    update(patients)
                    .where(patients.c.key == key)
                    .values(alert=_json(alerts.answered(state, answer, event.at)))
                )
                self._outbox.hush(db, key)
            self._events.add(db, event)

    def note_written(self, patient: str, tier: Tier, at: int) -> None:
        with self._database.writing() as db:
            row = update(patients).where(patients.c.key == key_of(self._server, patient))
            db.execute(row.values(written_tier=tier, written_at=at))

    def end_watch(self, ids: Collection[str], now: int, merges: Mapping[str, str] | None = None) -> None:
        for patient in ids:
            self._close(self._server, patient, now, "left", (merges or {}).get(patient))

    def lapse(self, before: int, now: int) -> None:
        """Ends the alerts of patients whom only hooks assessed, and none since `before`."""
        unseen = ~patients.c.watched & (patients.c.seen_at < before)
        with self._database.reading() as db:
            rows = db.execute(select(*patients.c["server", "id"]).where(unseen)).all()
        for server, patient in rows:
            self._close(server, patient, now, "lapsed")

    def _close(self, server: str, patient: str, now: int, why: Action, merged_into: str | None = None) -> None:
        key = key_of(server, patient)
        with self._database.writing(key) as db:
            row = db.execute(_BEFORE, {"keys": [key]}).first()
            state = _state(row.alert if row else None)
            if state.opened_at is not None:
                self._events.add(db, Event(new_id(), now, server, patient, why))
                self._outbox.hush(db, key)
            gone: dict[str, Any] = {"watched": False, "seen_at": None, "tier_floor": None, "merged_into": merged_into}
            # Dated, so that a job which began before the discharge cannot bring the patient back.
            gone |= {"assessed_at": now, "alert": _json(alerts.ended(state, now))}
            db.execute(self._database.upsert(patients, *gone), {"key": key, "server": server, "id": patient, **gone})
            db.execute(delete(records).where(records.c.key == key))

    def _save(
        self, db: Connection, server: str, assessments: Sequence[Assessment], also: dict[str, Any]
    ) -> list[Saved]:
        keys = [key_of(server, assessment.patient) for assessment in assessments]
        known = {row.key: row for row in db.execute(_BEFORE, {"keys": keys})}
        saved = []
        for key, assessment in zip(keys, assessments, strict=True):
            old, at = known.get(key), int(assessment.at.timestamp())
            state = _state(old.alert if old else None)
            if old and (old.assessed_at or 0) > at:
                saved.append(Saved(None, state))
                continue
            state = self._step(db, server, key, state, assessment)
            changes = {"alert": _json(state), **also}
            standing, floor = _not_lowered(
                assessment, old.tier_floor if old else None, from_round="seen_at" not in also
            )
            if standing:
                earlier = _decode_listing(old.listing) if old and old.listing else None
                changes |= {"assessed_at": at, "tier_floor": floor}
                changes |= {"assessment": _json(standing), "listing": _json(Listing.of(standing, earlier))}
            db.execute(
                self._database.upsert(patients, *changes),
                {"key": key, "server": server, "id": assessment.patient, **changes},
            )
            saved.append(Saved(standing, state))
        return saved

    def _step(self, db: Connection, server: str, key: str, before: State, assessment: Assessment) -> State:
        signal = Signal.of(assessment)
        state, action = alerts.step(before, signal)
        if action:
            detail = {"model": assessment.contributing_model, "concerns": assessment.concerns}
            self._events.add(db, Event(new_id(), signal.at, server, assessment.patient, action, detail=detail))
        if state.ringing and state.paged < state.rings and self._outbox.in_use:
            state = msgspec.structs.replace(state, paged=state.rings)
            self._outbox.ring(db, key, assessment.ward, assessment.bed, signal.at)
        elif before.ringing and not state.ringing:
            self._outbox.hush(db, key)
        return state


def _not_lowered(assessment: Assessment, floor: Tier | None, *, from_round: bool) -> tuple[Assessment | None, Tier]:
    """An incomplete chart lowers no tier. From a hook it is passed over; from a round it makes the tier unknown."""
    floor = floor or ("low" if assessment.gaps and not from_round else None)
    if (
        floor is None
        or not (assessment.gaps or assessment.not_offered)
        or TIERS.index(assessment.tier) >= TIERS.index(floor)
    ):
        return assessment, assessment.tier
    reason = f"{'; '.join(assessment.gaps)}; the tier was {floor} before that"
    unknown = msgspec.structs.replace(assessment, tier="unknown", contributing_model=None, findings=[], reason=reason)
    return unknown if from_round else None, floor


_decode_listing, _decode_state = msgspec.json.Decoder(Listing).decode, msgspec.json.Decoder(State).decode


def _state(text: str | None) -> State:
    return _decode_state(text) if text else State()


def _listed(row: Any) -> Listed:
    return Listed(row.key, row.server, _decode_listing(row.listing), _state(row.alert), row.written_tier)


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
