"""Migrations, the promise that a release's data opens in every later one, backups, and what processes share."""

import os
import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import postgres
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from ward import SHOCK, admitted, charted, encounter, need, on_both_databases, patient, prefetch, stored

from cds_service.store import Store
from cds_service.store.schema import metadata
from cds_service.watch.batch import run_batch
from models.errors import InputError
from models.pack import Pack

ROOT = Path(__file__).parent.parent
RELEASES = sorted((ROOT / "tests/released").iterdir())


@on_both_databases
def test_processes_that_start_together_migrate_once_and_to_the_schema_in_the_code(database_url):
    script = "import sys; from cds_service.store import Store; print(flush=True); input(); Store(sys.argv[1], 'a')"
    starters = [
        subprocess.Popen([sys.executable, "-c", script, database_url], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        for _ in range(3)
    ]
    assert all(starter.stdout.readline() for starter in starters)
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda starter: starter.communicate(b"\n"), starters))
    assert [starter.returncode for starter in starters] == [0] * 3
    with Store(database_url, "a").database.reading() as db:
        assert compare_metadata(MigrationContext.configure(db), metadata) == []


@on_both_databases
def test_a_database_from_a_newer_release_is_refused(database_url):
    with Store(database_url, "a").database.writing() as db:
        db.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(InputError, match="newer release"):
        Store(database_url, "a")


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_what_a_release_stored_opens_whole(release, tmp_path):
    store = Store(f"sqlite:///{shutil.copy(release / 'sepsis-cds.sqlite', tmp_path)}", "http://ehr.example/fhir")
    assert {id: found.tier for id, found in stored(store).items()} == {
        "answered": "high",
        "ringing": "high",
        "well": "low",
    }
    assert sorted(bool(patient.alert.ringing_episode) for patient in store.patients.listed()) == [False, False, True]
    assert sorted(event.action for event in store.events.since(0)) == ["answered", "opened", "opened", "shown"]
    assert store.outbox.claim(2**40).kind == "alert"
    assert [Pack.load(folder).manifest.simulated for folder in sorted(release.glob("*-pack"))] == [True] * 3


@on_both_databases
def test_the_runbooks_backup_and_restore(site, database_url, tmp_path, request):
    here = site()
    here.answer(here.alert(prefetch=prefetch(SHOCK)))
    on_sqlite = database_url.startswith("sqlite")
    need(shutil.which("sqlite3"), "the sqlite3 program is not installed")
    restored = (
        f"sqlite:///{tmp_path}/restored.db" if on_sqlite else request.getfixturevalue("postgresql").new_database()
    )
    lines = re.findall(
        r"^(?:sqlite3|cp) .*" if on_sqlite else r"^pg_.*", (ROOT / "docs/operations.md").read_text(), re.MULTILINE
    )
    script = (
        "\n".join(lines).replace("sqlite3 sepsis-cds.db", "sqlite3 test.db").replace("sepsis-cds.db", "restored.db")
    )
    variables = {"LIVE": database_url, "EMPTY": restored, "PATH": f"{postgres.PROGRAMS}:{os.environ['PATH']}"}
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=variables, check=True)
    again = site(database_url=restored)
    assert list(again.store.events.since(0)) == list(here.store.events.since(0))
    assert again.alert(prefetch=prefetch(SHOCK)) is None


@on_both_databases
def test_one_leads_at_a_time(database_url):
    rounds = Store(database_url, "a").rounds
    assert [rounds.lead(name) for name in ("one", "two", "one")] == [True, False, True]
    rounds.lead("one", seconds=-1)
    assert [rounds.lead(name) for name in ("two", "one")] == [True, False]


@on_both_databases
def test_the_cap_on_requests_holds_across_processes(site, server):
    server.put(admitted("a"))
    workers, began = [site(fhir_url=server.url, fhir_requests_per_second=20) for _ in range(2)], time.time()
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda here: here.poll(), workers))
    assert 10 < len(server.requests) <= 20 * (time.time() - began) + 1


@on_both_databases
def test_a_late_job_does_not_bring_back_the_discharged(site, server):
    stay = encounter("a")
    server.put([patient("a"), stay, *charted(SHOCK, of="a"), *admitted("b")])
    here = site(fhir_url=server.url)
    here.hours = 0
    here.poll()
    server.put([stay | {"status": "finished"}], 0)
    here.hours = 9
    assert here.tiers() == {"b": "unknown"}
    run_batch(here.service, "late", "round", ["a", "b"])
    assert {id: found.tier for id, found in stored(here.store).items()} == {"b": "unknown"}
