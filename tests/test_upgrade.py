"""A database that release 0.1.0 wrote opens whole, on SQLite and PostgreSQL, and its alerts go on as they were.

`ward.sqlite` holds 26 hours of a made-up ward. `relapsed` recovered and rings again, `answered` is in a quiet period,
`left` was discharged while ringing, `well` is well, and `visitor` was seen only in a hook from another server.
"""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from flask import request
from sqlalchemy import MetaData, create_engine
from ward import NOW, cli, encounter, in_card, on_both_databases, patient, stored

from cds_service.fhir_client.client import FhirClient
from cds_service.store.patients import key_of
from cds_service.store.schema import metadata

pytestmark = on_both_databases
RELEASED = Path(__file__).parent / "released/0.1.0/ward.sqlite"
SERVER = "http://ehr.example/fhir"
BEGAN = datetime(2027, 1, 1, 6, tzinfo=UTC)


def released_rows(table):
    with closing(sqlite3.connect(f"file:{RELEASED}?immutable=1", uri=True)) as db:
        db.row_factory = sqlite3.Row
        return [dict(row) for row in db.execute(f"SELECT * FROM {table}")]


def hours_in(moment):
    return moment and round((moment - BEGAN.timestamp()) / 3600, 2)


@pytest.fixture
def upgraded(site, database_url, server, pager, monkeypatch):
    """Its FHIR server, which is now down, is played by the stand-in."""
    engine = create_engine(database_url.replace("postgresql:", "postgresql+psycopg:"))
    with engine.begin() as db:
        config = Config(attributes={"connection": db})
        config.set_main_option("script_location", "cds_service.store:migrations")
        command.upgrade(config, "0001")
        (tables := MetaData()).reflect(db)
        for name, table in tables.tables.items():
            if name != "alembic_version" and (rows := released_rows(name)):
                db.execute(table.insert(), rows)
    engine.dispose()
    server.fault = lambda: ("", 408)
    monkeypatch.setattr("cds_service.service.site_client", lambda _: FhirClient(server.url))
    here = site(fhir_url=SERVER, page_url=pager.url)
    here.hours = (BEGAN - NOW) / timedelta(hours=1) + 26.2
    return here


def test_the_tables_are_those_of_a_new_database(upgraded):
    with upgraded.store.database.reading() as db:
        assert compare_metadata(MigrationContext.configure(db), metadata) == []


def test_the_audit_prints_every_event_as_it_was(upgraded, database_url):
    printed = {
        line["id"]: line for line in map(json.loads, cli("audit", database_url=database_url).stdout.splitlines())
    }
    for event in released_rows("events"):
        event |= {"detail": json.loads(event["detail"]), "at": f"{datetime.fromtimestamp(event['at'], UTC):%FT%TZ}"}
        assert printed.pop(event["id"]) == {name: value for name, value in event.items() if value}
    assert printed == {}


def test_every_alert_is_an_episode(upgraded):
    table = metadata.tables["episodes"]

    def episodes(id, server=SERVER):
        with upgraded.store.database.reading() as db:
            found = db.execute(table.select().where(table.c.key == key_of(server, id)).order_by("opened_at")).all()
        return [(hours_in(e.opened_at), e.rings, e.ringing, hours_in(e.closed_at), e.ending) for e in found]

    assert episodes("relapsed") == [(0, 1, False, 13, "recovered"), (26, 1, True, None, None)]
    assert episodes("answered") == [(0, 1, False, None, None)]
    assert episodes("left") == [(0, 1, False, 1, "left")]
    assert episodes("well") == []
    assert episodes("visitor", "https://other.example/fhir") == [(26.05, 1, True, None, None)]
    assert all(event.episode for event in upgraded.store.events.since(0, ("opened", "answered", "recovered", "left")))


def test_the_board_the_roster_and_the_operators_trouble_are_as_they_were(upgraded):
    found = {id: (one.tier, one.critical) for id, one in stored(upgraded.store).items()}
    assert found == {"relapsed": ("high", True), "answered": ("high", True), "well": ("low", False)}
    assert upgraded.store.patients.roster() == {id: [f"Encounter/{id}-stay"] for id in found}
    assert list(upgraded.store.troubles.current()) == ["stopped"]
    page = upgraded.web.get(f"/board/patients/{key_of(SERVER, 'relapsed')}").text
    assert all(words in page for words in ("Closed: recovered", "Answered: Remind me later", "unanswered", "Lactate"))


def test_an_answer_still_holds_a_ring_still_rings_and_no_one_is_paged_again(upgraded):
    waiting = upgraded.store.outbox.depth(2**40)
    assert upgraded.tiers() == {"relapsed": "high", "answered": "high", "well": "unknown"}
    assert (upgraded.alert("answered"), in_card(upgraded.alert("relapsed"))["tier"]) == (None, "high")
    assert upgraded.store.outbox.depth(2**40) == waiting


def test_feedback_on_a_card_from_before_answers_its_own_ring_and_no_other(upgraded):
    cards = [event for event in upgraded.store.events.since(0, ["shown"]) if event.patient == "relapsed"]
    upgraded.answer({"uuid": cards[0].id}, "not-infection")
    assert upgraded.alert("relapsed")
    upgraded.answer({"uuid": cards[-1].id}, "not-infection")
    assert upgraded.alert("relapsed") is None


def test_a_part_that_the_server_used_to_give_is_missed(upgraded, server):
    server.fault = lambda: ("", 403)
    assert "drugs" not in upgraded.poll()["well"].not_offered


def test_the_old_copy_does_not_outlive_a_server_that_is_searched_by_category(upgraded, server):
    server.put([patient("well"), encounter("well", id="well-stay")])
    server.fault = lambda: (
        ("", 400) if "Observation" in request.path and not {"category", "code"} & set(request.args) else None
    )
    assert upgraded.poll()["well"].latest == {}
