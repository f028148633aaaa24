"""The database's tables. A change here needs a new revision in `migrations/versions`."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, MetaData, Table, Text, text

metadata = MetaData()
_UNFINISHED, _KEYED = text("finished_at IS NULL"), text("idempotency_key IS NOT NULL")

jobs = Table(
    "jobs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("owner", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("started_at", Double),
    Column("finished_at", Double),
    Column("runner", Text),
    Column("crashes", Integer, nullable=False),
    Column("idempotency_key", Text),
    Column("fingerprint", Text),
    Column("uses", Text, nullable=False),
    Column("error_code", Text),
    Column("error_detail", Text),
    Column("size", BigInteger, nullable=False),
    Column("result_is_file", Boolean, nullable=False),
    Column("result", LargeBinary),
    Column("body", LargeBinary),
    Index("jobs_by_age", "owner", "created_at", "id"),
    Index("jobs_unfinished", "created_at", sqlite_where=_UNFINISHED, postgresql_where=_UNFINISHED),
    Index("jobs_by_key", "owner", "idempotency_key", unique=True, sqlite_where=_KEYED, postgresql_where=_KEYED),
)

matrices = Table(
    "matrices",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("created_at", Double, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("record", LargeBinary, nullable=False),
)

replicas = Table("replicas", metadata, Column("id", Text, primary_key=True), Column("seen_at", Double, nullable=False))
