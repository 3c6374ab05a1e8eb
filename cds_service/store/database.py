"""Opens SQLite or PostgreSQL, brings its tables up to date, and hides the little in which the two differ."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, Executable, Table, create_engine, event, make_url, text
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from models.errors import InputError

WAIT_SECONDS = 10
MIGRATION_WAIT_SECONDS = 1800
_LOCK = text("SELECT pg_advisory_xact_lock(hashtextextended(name, 0)) FROM unnest(CAST(:names AS text[])) AS name")
_LOCK_TIMEOUT = text("SELECT set_config('lock_timeout', :milliseconds, true)")


class BusyError(SQLAlchemyError):
    """Other writers held the database for too long."""


class Database:
    def __init__(self, address: str) -> None:
        self.url = _url(address)
        self.is_postgresql = self.url.get_backend_name() == "postgresql"
        self.insert = postgresql.insert if self.is_postgresql else sqlite.insert
        self.upsert = cache(self._upsert)
        # SQLite's waiting writers poll with ever longer sleeps, so a process's own threads queue here instead.
        self._turn = threading.Lock()
        if self.is_postgresql:
            waits = {"connect_timeout": 2, "tcp_user_timeout": 1000 * WAIT_SECONDS}
            self.engine = create_engine(
                self.url, hide_parameters=True, pool_pre_ping=True, pool_timeout=WAIT_SECONDS, connect_args=waits
            )
        else:
            Path(str(self.url.database)).touch(mode=0o600)  # it holds patients' data
            self.engine = create_engine(self.url, hide_parameters=True, connect_args={"timeout": WAIT_SECONDS})
            event.listen(self.engine, "connect", _prepare_sqlite)
        try:
            with self.writing("migration", wait=MIGRATION_WAIT_SECONDS) as db:
                _migrate(db)
        except DBAPIError as error:
            raise InputError(f"the database cannot be opened: {str(error.orig).splitlines()[0]}") from None

    def reading(self) -> Connection:
        return self.engine.connect()

    @contextmanager
    def writing(self, *locks: str, durable: bool = False, wait: float = WAIT_SECONDS) -> Iterator[Connection]:
        """A transaction that no other with one of these `locks` overlaps. It fails rather than `wait` longer.

        Every commit outlives the process. On SQLite only a `durable` one is sure to outlive a power cut.
        """
        if self.is_postgresql:
            with self.engine.begin() as db:
                db.execute(_LOCK_TIMEOUT, {"milliseconds": str(int(1000 * wait))})
                if locks:
                    db.execute(_LOCK, {"names": sorted(locks)})
                yield db
            return
        give_up_at = time.monotonic() + wait
        if not self._turn.acquire(timeout=wait):
            raise BusyError
        try:
            with self.engine.begin() as db:
                file: Any = db.connection.driver_connection
                file.execute(f"PRAGMA synchronous={'FULL' if durable else 'NORMAL'}")
                file.execute(f"PRAGMA busy_timeout={max(int(1000 * (give_up_at - time.monotonic())), 100)}")
                db.exec_driver_sql("BEGIN IMMEDIATE")
                yield db
        finally:
            self._turn.release()

    def _upsert(self, table: Table, *changed: str) -> Executable:
        """Inserts a row or, if it is there, sets these columns."""
        insert = self.insert(table)
        if not changed:
            return insert.on_conflict_do_nothing()
        return insert.on_conflict_do_update(
            index_elements=list(table.primary_key), set_={c: insert.excluded[c] for c in changed}
        )


def _url(address: str) -> URL:
    try:
        url = make_url(address)
    except (ArgumentError, ValueError):
        url = URL.create("none")
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise InputError("database_url must be like sqlite:///sepsis-cds.db or postgresql://user@host/database")
    return url


def _prepare_sqlite(connection: Any, _: object) -> None:
    connection.isolation_level = None
    # Changing the journal does not wait for a lock as other statements do, so processes that start together retry.
    for attempts_left in reversed(range(50)):
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or not attempts_left:
                raise
            time.sleep(0.05)


def _migrate(connection: Connection) -> None:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "cds_service.store:migrations")
    try:
        command.upgrade(config, "head")
    except CommandError:
        raise InputError("the database is from a newer release of sepsis-cds; upgrade, or restore a backup") from None
