import os
import re
import shutil
from contextlib import ExitStack
from pathlib import Path

import postgres
import pytest
from hapi_unit import launched
from hypothesis import settings
from ward import Pager, Server, Site, need

from cds_service.demo.stand_in import serving

os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("quick")

DATA = os.environ.get("SEPSIS_CDS_DATA")
OWN_HAPI = os.environ.get("SEPSIS_CDS_TEST_HAPI_URL")
for name in [name for name in os.environ if re.match("SEPSIS_CDS_(?!DATA$|TEST_)", name)]:
    del os.environ[name]  # a developer's own settings must not steer a test to their server or database


@pytest.fixture(scope="session")
def data():
    need(DATA and Path(DATA).is_dir(), "SEPSIS_CDS_DATA does not name the folder of public data")
    return Path(DATA).resolve()


@pytest.fixture(scope="session")
def stays(request, tmp_path_factory):
    """A table of hourly stays, septic and not: real ones where the public data is at hand, else simulated."""
    from tables import real_stays, simulated_stays

    return real_stays(request.getfixturevalue("data"), 400) if DATA or os.environ.get("CI") else simulated_stays(400)


@pytest.fixture(scope="session")
def hapi():
    if OWN_HAPI:
        yield OWN_HAPI.rstrip("/")
        return
    need(shutil.which("javac") and shutil.which("mvn"), "HAPI needs a JDK and Maven, or SEPSIS_CDS_TEST_HAPI_URL")
    with launched() as url:
        yield url


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def host(stack):
    """Serves a Flask app on loopback until the test ends, and gives its address."""
    return lambda app: stack.enter_context(serving(app))


@pytest.fixture
def make_server(host):
    return lambda manner="standard": Server(manner, host)


@pytest.fixture
def server(make_server):
    return make_server()


@pytest.fixture
def pager(host):
    return Pager(host)


@pytest.fixture(scope="session")
def postgresql():
    need(postgres.PROGRAMS, "PostgreSQL is not installed")
    with postgres.Cluster() as cluster:
        yield cluster


@pytest.fixture
def database_url(request, tmp_path):
    """SQLite, unless the test is parametrised with `on_both_databases`."""
    if getattr(request, "param", None) == "postgresql":
        return request.getfixturevalue("postgresql").new_database()
    return f"sqlite:///{tmp_path}/test.db"


@pytest.fixture
def site(database_url, stack):
    """Starts the service within this process, with the settings given."""

    def start(**options):
        started = Site(**{"database_url": database_url, **options})
        stack.callback(started.store.database.engine.dispose)
        return started

    return start


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One process runs all that need HAPI, so that it starts once. Its searches slow down as it fills."""
    items.sort(key=lambda item: item.path.name == "test_hapi.py" or "compose_files_commands" in item.name)
    for item in items:
        if "hapi" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("hapi"))
