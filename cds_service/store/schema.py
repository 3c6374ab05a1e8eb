"""The tables. Times are seconds since 1970, so that no zone or daylight-saving rule touches them."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, MetaData, Table, Text

metadata = MetaData()

patients = Table(
    "patients",
    metadata,
    Column("key", Text, primary_key=True),  # from server and id, so that a link to a patient names no one
    Column("server", Text, nullable=False),
    Column("id", Text, nullable=False),
    Column("watched", Boolean, nullable=False, server_default="0"),  # on the roster, and assessed
    Column("seen_at", BigInteger),  # in a hook
    Column("assessed_at", BigInteger),  # or, for one who has left the watch, when they left
    Column("merged_into", Text),
    Column("written_tier", Text),
    Column("written_at", BigInteger),
    Column("briefing", Text),  # what the team has been told, and its quiet
    Column("listing", Text),
    Column("assessment", Text),
    Column("rostered_by", Text),  # what put them on the roster, such as their Encounters; null when they are not on it
    Column("born", BigInteger),
    Index("patients_by_survivor", "merged_into"),
)

episodes = Table(
    "episodes",
    metadata,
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

# A copy of the server's data, which can always be fetched again.
records = Table(
    "records",
    metadata,
    Column("key", Text, primary_key=True),
    Column("size", Integer, nullable=False),  # in resources
    Column("has_backlog", Boolean, nullable=False),
    Column("record", LargeBinary, nullable=False),
)

# The parts of a record that a server has ever given.
offers = Table(
    "offers",
    metadata,
    Column("server", Text, primary_key=True),
    Column("part", Text, primary_key=True),
    Column("to_hook_token", Boolean, primary_key=True),
    Column("refused_since", BigInteger),
)

events = Table(
    "events",
    metadata,
    Column("id", Text, primary_key=True),
    Column("at", BigInteger, nullable=False),
    Column("server", Text, nullable=False),
    Column("patient", Text),
    Column("action", Text, nullable=False),
    Column("who", Text),
    Column("detail", Text),
    Column("episode", Text),
    Column("ring", Integer),  # of a card: the ring that an answer to it answers
    Column("assessment", LargeBinary),  # of a card, compressed
    Index("events_by_time", "at"),
    Index("events_by_action", "action", "at"),
    Index("events_by_patient", "patient"),
)

outbox = Table(
    "outbox",
    metadata,
    Column("id", Text, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("key", Text),
    Column("ward", Text, nullable=False),
    Column("text", Text, nullable=False),
    Column("due_at", BigInteger, nullable=False),
    Column("attempts", Integer, nullable=False),
)

rounds = Table(
    "rounds",
    metadata,
    Column("server", Text, primary_key=True),
    Column("leader", Text),
    Column("lease_until", Double, nullable=False, server_default="0"),
    Column("next_request_at", Double, nullable=False, server_default="0"),
    Column("finished_at", BigInteger),
    Column("good_at", BigInteger),
    Column("tidied_at", BigInteger),
    Column("clock_leapt_at", BigInteger),
)

# What is wrong with the watch itself, for as long as it is.
troubles = Table(
    "troubles",
    metadata,
    Column("server", Text, primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("text", Text, nullable=False),
    Column("since", BigInteger, nullable=False),
    Column("noticed_at", BigInteger, nullable=False),
    Column("paged", Boolean, nullable=False),
)

census = Table(
    "census",
    metadata,
    Column("server", Text, primary_key=True),
    Column("day", Integer, primary_key=True),
    Column("cohort", Text, primary_key=True),
    Column("tier", Text, primary_key=True),
    Column("seconds", BigInteger, nullable=False),
)

used_tokens = Table(
    "used_tokens", metadata, Column("digest", Text, primary_key=True), Column("expires_at", BigInteger, nullable=False)
)

secrets = Table("secrets", metadata, Column("name", Text, primary_key=True), Column("value", Text, nullable=False))
