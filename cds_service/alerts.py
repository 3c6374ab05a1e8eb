"""Carries out what the pure policy decides: each move of an episode is saved with its audit event and its page."""

from msgspec.structs import replace
from sqlalchemy import Connection

from cds_service.records.record import Record
from cds_service.service import Service
from cds_service.store.events import Action, Event, new_id
from cds_service.store.outbox import Page
from cds_service.store.patients import PatientRow, key_of
from models.assessment import Assessment
from models.chart.measures import DAY, HOUR
from models.policy import episodes
from models.policy.episodes import Alert, Answer, Ending, Episode, Signal

REMIND_AFTER_SECONDS = 15 * 60


def advance(service: Service, db: Connection, row: PatientRow, assessment: Assessment) -> None:
    """Moves `row.alert`, for the caller to save."""
    signal, was_ringing = Signal.of(assessment), row.alert.ringing_episode
    row.alert, change = episodes.step(row.alert, signal, new_id())
    if change:
        _audit(service, db, row, change, signal.at, model=assessment.contributing_model, concerns=assessment.concerns)
    ringing = row.alert.ringing_episode
    # What rang in silent mode is still unpaged, and so goes out when that ends.
    if ringing and ringing.paged < ringing.rings and service.settings.pages:
        row.alert = row.alert._replace(episode=replace(ringing, paged=ringing.rings))
        if not _is_paged_under_another_address(service, db, row, ringing, assessment.ward):
            place = (row.key, assessment.ward, assessment.bed)
            service.store.outbox.withdraw_reminders(db, row.key)
            service.store.outbox.add(
                db,
                Page(new_id(), "alert", *place, due_at=signal.at),
                Page(new_id(), "reminder", *place, due_at=signal.at + REMIND_AFTER_SECONDS),
            )
    elif was_ringing and not ringing:
        service.store.outbox.withdraw_reminders(db, row.key)


def answer(service: Service, event: Event, given: Answer) -> None:
    """It is always recorded, but quiets only the very ring that it was given to."""
    store = service.store
    with store.database.reading() as db:
        owner = store.patients.load_by_episode(db, event.episode) if event.episode else None
    with store.database.writing(*([owner.key] if owner else []), durable=True) as db:
        row = store.patients.load(db, owner.server, [owner.id])[0] if owner else None
        ringing = row.alert.ringing_episode if row else None
        if not (row and ringing and (ringing.id, ringing.rings) == (event.episode, event.ring)):
            store.events.add(db, event)
            return
        waited = max(event.at - (ringing.rang_at or event.at), 0)
        if store.events.add(db, event._replace(detail=event.detail | {"waited": waited})):
            row.alert = episodes.answered(row.alert, given, event.at)
            store.patients.save(db, row)
            store.outbox.withdraw_reminders(db, row.key)


def end_watch(service: Service, server: str, patient: str, ending: Ending) -> None:
    with service.store.database.writing(key_of(server, patient)) as db:
        [row] = service.store.patients.load(db, server, [patient])
        _close(service, db, row, ending)
        _strike_off(service, db, row)


def is_a_day_past(row: PatientRow, moment: int, now: int) -> bool:
    """For ending a watch by time alone. The clock may have leapt, so the first look after a silence closes no alert."""
    after_a_silence = now - (row.assessed_at or now) > episodes.LONGEST_UNSEEN_HOURS * HOUR
    return now - moment > DAY and not (after_a_silence and row.alert.open_episode)


def merge(service: Service, patient: str, survivor: str) -> None:
    """The place on the roster, the stored copy and the open episode pass to the record that survives."""
    store, server = service.store, service.server
    earlier = [one for one, into in store.patients.merges().items() if into == patient and one != survivor]
    ids = [patient, survivor, *earlier]
    copies = [Record.unpack(*copy) for copy in store.copies.load([patient, survivor])]
    joined = Record(survivor, (holding for copy in copies for holding in copy.holdings.values()))
    with store.database.writing(*(key_of(server, one) for one in ids)) as db:
        old, new, *older = store.patients.load(db, server, ids)
        # Of two open episodes, one that is waiting for an answer must be the one that goes on.
        if old.alert.open_episode and not new.alert.ringing_episode:
            takes_over = bool(old.alert.ringing_episode) or not new.alert.open_episode
        else:
            takes_over = False
        if takes_over:
            _close(service, db, new, "merged")
            store.patients.save(db, new)
            _audit(service, db, old, "merged", service.now(), into=survivor)
            new.alert, old.alert = old.alert, Alert()
            store.outbox.readdress(db, old.key, new.key)
        else:
            _close(service, db, old, "merged")
        if old.rostered_by is not None:
            new.rostered_by = sorted({*old.rostered_by, *(new.rostered_by or ())})
            store.copies.save(db, new.key, joined.pack(), joined.size, has_backlog=joined.has_backlog)
        new.seen_at = max(new.seen_at or 0, old.seen_at or 0) or None
        new.merged_into = None
        for row in (old, *older):
            row.merged_into = survivor
            _strike_off(service, db, row)
        store.patients.save(db, new)


def unmerge(service: Service, patient: str) -> None:
    with service.store.database.writing(key_of(service.server, patient)) as db:
        [row] = service.store.patients.load(db, service.server, [patient])
        row.merged_into = None
        service.store.patients.save(db, row)


def _close(service: Service, db: Connection, row: PatientRow, ending: Ending) -> None:
    if row.alert.open_episode:
        row.alert = episodes.closed(row.alert, ending, service.now())
        _audit(service, db, row, ending, service.now())
        service.store.outbox.withdraw_reminders(db, row.key)


def _strike_off(service: Service, db: Connection, row: PatientRow) -> None:
    row.rostered_by, row.watched, row.seen_at = None, False, None
    row.assessed_at = service.now()  # the retention time counts from here
    service.store.patients.save(db, row)
    service.store.copies.remove(db, row.key)


def _audit(service: Service, db: Connection, row: PatientRow, action: Action, at: int, **detail: object) -> None:
    assert row.alert.episode
    episode = row.alert.episode.id
    service.store.events.add(
        db, Event(new_id(), at, row.server, row.id, action, None, {"episode": episode, **detail}, episode)
    )


def _is_paged_under_another_address(
    service: Service, db: Connection, row: PatientRow, ringing: Episode, ward: str
) -> bool:
    """A hook that calls our server by an address that is not in `fhir_aliases` gives a patient a second row."""
    if service.fhir is None or row.born is None:
        return False
    twins = service.store.patients.namesakes(db, row)
    if service.is_unlisted(row.server):
        return any(twin.server == service.server for twin in twins)  # whose own rings are paged
    if row.server != service.server or ringing.rings > 1:
        return False
    # The hook came before the round. A reminder that is still to go shows that its page went out just now, and where.
    wards = [service.store.outbox.ward_to_remind(db, twin.key) for twin in twins if service.is_unlisted(twin.server)]
    channel_of = service.settings.channel_of
    return any(paged is not None and channel_of(paged) == channel_of(ward) for paged in wards)
