"""Gives episodes a table, each part of a stored copy a status, and each trouble a row.

It reads and writes plain JSON and MessagePack, so that it does not change when the code's own types do.
"""

import hashlib
import uuid
import zlib
from collections import defaultdict
from typing import Any

import msgspec
from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Connection, Index, Integer, LargeBinary, Table, Text, text

revision = "0002"
down_revision = "0001"

Json = dict[str, Any]

_OPENINGS, _ENDINGS = ("opened", "opened quietly"), ("recovered", "left", "lapsed")
_RINGS = ("opened", "worsened", "reminded")
_PART_NAMES = {
    **{name: name for name in ("patient", "observations", "encounters", "drugs", "procedures", "conditions")},
    "weights and cultures": "older cultures and weights",
    "facts of birth": "facts of birth",
    "mother's record": "mother's encounter",
}


def upgrade() -> None:
    db = op.get_bind()
    episodes, copies = _create_tables()
    _carry_over_episodes(db, episodes)
    _carry_over_patients(db)
    _carry_over_copies(db, copies)
    db.execute(
        text(
            "INSERT INTO troubles SELECT server, CASE WHEN trouble LIKE '%blind%' THEN 'no_vitals' ELSE 'stopped' END,"
            " trouble, COALESCE(finished_at, 0), COALESCE(finished_at, 0), TRUE FROM rounds WHERE trouble <> ''"
        )
    )
    op.drop_table("old_records")
    op.drop_column("patients", "tier_floor")
    op.drop_column("patients", "alert")
    op.drop_column("rounds", "trouble")


def _create_tables() -> tuple[Table, Table]:
    for table, column in (
        ("patients", Column("briefing", Text)),
        ("patients", Column("rostered_by", Text)),
        ("patients", Column("born", BigInteger)),
        ("events", Column("episode", Text)),
        ("events", Column("ring", Integer)),
        ("events", Column("assessment", LargeBinary)),
        ("rounds", Column("tidied_at", BigInteger)),
        ("rounds", Column("clock_leapt_at", BigInteger)),
    ):
        op.add_column(table, column)
    op.create_index("patients_by_survivor", "patients", ["merged_into"])
    op.create_index("events_by_time", "events", ["at"])
    op.create_table(
        "offers",
        Column("server", Text, primary_key=True),
        Column("part", Text, primary_key=True),
        Column("to_hook_token", Boolean, primary_key=True),
        Column("refused_since", BigInteger),
    )
    op.create_table(
        "troubles",
        Column("server", Text, primary_key=True),
        Column("kind", Text, primary_key=True),
        Column("text", Text, nullable=False),
        Column("since", BigInteger, nullable=False),
        Column("noticed_at", BigInteger, nullable=False),
        Column("paged", Boolean, nullable=False),
    )
    episodes = op.create_table(
        "episodes",
        Column("id", Text, primary_key=True),
        Column("key", Text, nullable=False),
        Column("stay", Text, nullable=False),
        Column("opened_at", BigInteger, nullable=False),
        Column("rings", Integer, nullable=False),
        Column("rang_at", BigInteger),
        Column("ringing", Boolean, nullable=False),
        Column("paged", Integer, nullable=False),
        Column("calm_since", BigInteger),
        Column("closed_at", BigInteger),
        Column("ending", Text),
        Index("episodes_by_patient", "key", "closed_at"),
    )
    op.rename_table("records", "old_records")
    copies = op.create_table(
        "records",
        Column("key", Text, primary_key=True),
        Column("size", Integer, nullable=False),
        Column("has_backlog", Boolean, nullable=False),
        Column("record", LargeBinary, nullable=False),
    )
    return episodes, copies


def _carry_over_episodes(db: Connection, episodes: Table) -> None:
    """A closed episode survives only in the audit. An open one is also on its patient's row, which is the authority."""
    history = defaultdict(list)
    of_alerts = "SELECT id, at, server, patient, action FROM events WHERE action NOT IN ('shown', 'withheld', 'viewed')"
    for event in db.execute(text(of_alerts)):
        history[event.server, event.patient].append(event)
    rows = db.execute(text("SELECT server, id, alert FROM patients WHERE alert IS NOT NULL"))
    states = {(row.server, row.id): msgspec.json.decode(row.alert) for row in rows}

    for server, patient in {*history, *states}:
        key = hashlib.sha256(f"{server} {patient}".encode()).hexdigest()[:24]
        state = states.get((server, patient), {})
        found = _episodes_in(history[server, patient], key)
        current = _open_episode(found, state, key)
        for episode, events in found:
            if episode is not current and episode["closed_at"] is None:
                episode |= {"closed_at": events[-1].at, "ending": "lapsed"}
            db.execute(episodes.insert(), episode)
            if links := [{"id": event.id, "episode": episode["id"]} for event in events]:
                db.execute(text("UPDATE events SET episode = :episode WHERE id = :id"), links)
        if current and current["ringing"]:
            _link_cards(db, server, patient, current, state["rings"])


def _episodes_in(history: list[Any], key: str) -> list[tuple[Json, list[Any]]]:
    found: list[tuple[Json, list[Any]]] = []
    waiting = sorted(history, key=lambda event: event.at)
    while waiting:
        is_open = bool(found) and found[-1][0]["closed_at"] is None
        # The audit is exact only to the second. Within one, take first whatever can come next.
        tied = [event for event in waiting[:10] if event.at == waiting[0].at]
        event = min(tied, key=lambda e: ((e.action in _OPENINGS) == is_open, e.action in _ENDINGS))
        waiting.remove(event)
        if event.action in _OPENINGS:
            found.append((_new_episode(key, event.at), []))
        elif not is_open:
            continue  # a late answer, or the episode's opening is past the retention time
        episode, events = found[-1]
        events.append(event)
        if event.action in _RINGS:
            episode |= {"rings": episode["rings"] + 1, "paged": episode["rings"] + 1, "rang_at": event.at}
        elif event.action in _ENDINGS:
            episode |= {"closed_at": event.at, "ending": event.action}
    return found


def _open_episode(found: list[tuple[Json, list[Any]]], state: Json, key: str) -> Json | None:
    if state.get("opened_at") is None:
        return None
    if not found or found[-1][0]["closed_at"] is not None:
        found.append((_new_episode(key, state["opened_at"]), []))
    episode = found[-1][0]
    episode |= {"opened_at": state["opened_at"], "calm_since": state.get("calm_since")}
    if state.get("ringing"):
        rings = max(episode["rings"], 1)
        paged = rings if state.get("paged", 0) >= state["rings"] else rings - 1
        episode |= {"ringing": True, "rings": rings, "paged": paged, "rang_at": state["rang_at"]}
    return episode


def _new_episode(key: str, opened_at: int) -> Json:
    """Its stay is filled in by the next assessment."""
    blank = dict.fromkeys(("rang_at", "calm_since", "closed_at", "ending"))
    counts = {"rings": 0, "paged": 0, "ringing": False}
    return {"id": str(uuid.uuid4()), "key": key, "stay": "", "opened_at": opened_at, **counts, **blank}


def _link_cards(db: Connection, server: str, patient: str, episode: Json, old_ring: int) -> None:
    """So that feedback on a card that was shown before the upgrade still answers it. Rings were counted by patient."""
    cards = text("SELECT id, detail FROM events WHERE patient = :patient AND server = :server AND action = 'shown'")
    for card in db.execute(cards, {"server": server, "patient": patient}).all():
        if msgspec.json.decode(card.detail).get("ring") == old_ring:
            link = {"id": card.id, "episode": episode["id"], "ring": episode["rings"]}
            db.execute(text("UPDATE events SET episode = :episode, ring = :ring WHERE id = :id"), link)


def _carry_over_patients(db: Connection) -> None:
    for key in db.scalars(text('SELECT "key" FROM patients')).all():
        row = db.execute(text('SELECT * FROM patients WHERE "key" = :key'), {"key": key}).one()
        state = msgspec.json.decode(row.alert or "{}")
        briefing = {
            name: state[name] for name in ("at", "quiet_until", "concerns", "lactate", "treated_at") if name in state
        }
        listing, assessment = (msgspec.json.decode(column or "null") for column in (row.listing, row.assessment))
        if listing and assessment:
            in_shock = any(model["name"] in ("shock", "infant_shock") for model in assessment.get("models", ()))
            for one in (assessment, listing["assessment"]):
                one |= {"critical": True} if in_shock and one["tier"] == "high" else {}
                one |= {"not_offered": ["part of the record"]} if one.pop("partial", False) else {}
        db.execute(
            text(
                "UPDATE patients SET briefing = :briefing, rostered_by = :rostered_by, listing = :listing,"
                ' assessment = :assessment WHERE "key" = :key'
            ),
            {
                "key": key,
                "briefing": _json(briefing),
                "rostered_by": "[]" if row.watched else None,
                "listing": _json(listing),
                "assessment": _json(assessment),
            },
        )


def _carry_over_copies(db: Connection, copies: Table) -> None:
    """Each is marked to be read whole at the next look. The parts that it holds are those that the server offers."""
    offered = set()
    owners = text('SELECT p."key", p.server, p.id FROM patients p JOIN old_records r ON r."key" = p."key"')
    for key, server, patient in db.execute(owners).all():
        packed = db.scalar(text('SELECT record FROM old_records WHERE "key" = :key'), {"key": key})
        try:
            old = msgspec.msgpack.decode(zlib.decompress(packed))["parts"]
        except (zlib.error, msgspec.DecodeError, KeyError):
            continue  # it is fetched again
        parts = {_PART_NAMES[name]: resources for name, resources in old.items()}
        # Observations may have come by category, and the mother's record in several ways.
        offered |= {(server, name) for name in parts.keys() - {"observations", "mother's encounter"}}
        holdings = [{"part_name": name, "subject": patient, "resources": held} for name, held in parts.items()]
        record, size = zlib.compress(msgspec.msgpack.encode(holdings), 1), sum(map(len, parts.values()))
        db.execute(copies.insert(), {"key": key, "size": size, "has_backlog": False, "record": record})

        stays = [f"Encounter/{e.get('id')}" for e in parts.get("encounters", ()) if e.get("status") == "in-progress"]
        enrol = text('UPDATE patients SET rostered_by = :stays WHERE "key" = :key AND watched')
        db.execute(enrol, {"key": key, "stays": _json(sorted(stays))})
    for server, part in offered:
        db.execute(text("INSERT INTO offers VALUES (:server, :part, FALSE, NULL)"), {"server": server, "part": part})


def _json(value: object) -> str | None:
    return None if value is None else msgspec.json.encode(value).decode()
