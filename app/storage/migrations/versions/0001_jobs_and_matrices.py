"""Jobs, matrices and replicas."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, LargeBinary, Text, text

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "jobs",
        Column("id", Text, primary_key=True),
        *(Column(name, Text, nullable=False) for name in ("owner", "kind", "status", "uses")),
        Column("created_at", Double, nullable=False),
        *(Column(name, Double) for name in ("started_at", "finished_at")),
        *(Column(name, Text) for name in ("runner", "idempotency_key", "fingerprint", "error_code", "error_detail")),
        Column("crashes", Integer, nullable=False),
        Column("size", BigInteger, nullable=False),
        Column("result_is_file", Boolean, nullable=False),
        *(Column(name, LargeBinary) for name in ("result", "body")),
    )
    unfinished, keyed = text("finished_at IS NULL"), text("idempotency_key IS NOT NULL")
    op.create_index("jobs_by_age", "jobs", ["owner", "created_at", "id"])
    op.create_index("jobs_unfinished", "jobs", ["created_at"], sqlite_where=unfinished, postgresql_where=unfinished)
    op.create_index(
        "jobs_by_key", "jobs", ["owner", "idempotency_key"], unique=True, sqlite_where=keyed, postgresql_where=keyed
    )
    op.create_table(
        "matrices",
        *(Column(name, Text, primary_key=True) for name in ("owner", "id")),
        Column("created_at", Double, nullable=False),
        Column("size", BigInteger, nullable=False),
        Column("record", LargeBinary, nullable=False),
    )
    op.create_table("replicas", Column("id", Text, primary_key=True), Column("seen_at", Double, nullable=False))
