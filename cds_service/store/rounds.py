"""What the processes of one site share about rounds: who leads, how fast to ask, and how the last one went."""

import time
from collections.abc import Mapping

from sqlalchemy import case, func, select, update

from cds_service.store.database import Database
from cds_service.store.schema import census, rounds
from models.chart.measures import DAY, HOUR

LEASE_SECONDS = 10
LONGEST_QUEUE = 200
"""Requests that can be waiting for their turn."""


class Rounds:
    def __init__(self, database: Database, server: str) -> None:
        self._database, self._server = database, server
        self._own = rounds.c.server == server
        with database.writing() as db:
            db.execute(database.upsert(rounds), {"server": server})

    def lead(self, name: str, seconds: float = LEASE_SECONDS) -> bool:
        """Takes the lead if it is free, or keeps it for `seconds` more."""
        now = time.time()
        # A lease that ends further off than any can was taken by a clock that ran ahead.
        free = (rounds.c.leader == name) | ~rounds.c.lease_until.between(now, now + 6 * LEASE_SECONDS)
        with self._database.writing() as db:
            return (
                db.execute(
                    update(rounds).where(self._own, free).values(leader=name, lease_until=now + seconds)
                ).rowcount
                == 1
            )

    def wait_for_turn(self, requests_per_second: float) -> None:
        """Books the next free moment for a request, among all processes, and sleeps until then."""
        now, gap = time.time(), 1 / requests_per_second
        queued = rounds.c.next_request_at.between(now, now + LONGEST_QUEUE * gap)
        after = case((queued, rounds.c.next_request_at), else_=now) + gap
        with self._database.writing() as db:
            booked = db.execute(
                update(rounds).where(self._own).values(next_request_at=after).returning(rounds.c.next_request_at)
            ).scalar_one()
        time.sleep(max(booked - gap - time.time(), 0))

    def finish(self, now: int, tiers: Mapping[tuple[str, str], int], *, good: bool) -> None:
        """`tiers` counts the patients by cohort and tier. The time since the last round is booked to them."""
        with self._database.writing("rounds") as db:
            since = min(max(now - (db.scalar(select(rounds.c.finished_at).where(self._own)) or now), 0), 4 * HOUR)
            db.execute(update(rounds).where(self._own).values(finished_at=now, **({"good_at": now} if good else {})))
            for (cohort, tier), count in tiers.items():
                add = self._database.insert(census).values((self._server, now // DAY, cohort, tier, count * since))
                db.execute(
                    add.on_conflict_do_update(
                        index_elements=list(census.primary_key), set_={"seconds": census.c.seconds + count * since}
                    )
                )

    def last_good(self, now: int) -> int | None:
        """None too if it is dated in the future, by a clock that ran ahead."""
        with self._database.reading() as db:
            good_at: int | None = db.scalar(select(rounds.c.good_at).where(self._own))
        return good_at if good_at and good_at <= now + 6 * LEASE_SECONDS else None

    def patient_days(self, since: int) -> dict[tuple[str, str], float]:
        """By cohort and tier, from the start of the day of `since`."""
        total = select(*census.c["cohort", "tier"], func.sum(census.c.seconds).label("seconds")).group_by(
            *census.c["cohort", "tier"]
        )
        with self._database.reading() as db:
            rows = db.execute(total.where(census.c.server == self._server, census.c.day >= since // DAY))
            return {(row.cohort, row.tier): float(row.seconds) / DAY for row in rows}

    def note_tidying(self, now: int, leap_seconds: int) -> int | None:
        """Returns the last time at which the clock was found more than `leap_seconds` from the tidying before."""
        with self._database.writing("rounds") as db:
            row = db.execute(select(*rounds.c["tidied_at", "clock_leapt_at"]).where(self._own)).one()
            leapt = row.tidied_at is not None and abs(now - row.tidied_at) > leap_seconds
            leapt_at: int | None = now if leapt else row.clock_leapt_at
            db.execute(update(rounds).where(self._own).values(tidied_at=now, clock_leapt_at=leapt_at))
        return leapt_at
