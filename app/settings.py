"""Settings, read from DETSERVE_* environment variables."""

from pathlib import Path
from typing import Annotated

import platformdirs
from pydantic import Field, SecretStr, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from app.machine import usable_cores, usable_memory


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="DETSERVE_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    data_dir: Path = Field(default_factory=lambda: platformdirs.user_data_path("detserve", appauthor=False))
    workers: int = Field(default_factory=lambda: min(max(usable_cores(), 2), 8), ge=1)
    api_keys: Annotated[tuple[SecretStr, ...], NoDecode] = ()
    url_prefixes: Annotated[tuple[Annotated[str, Field(pattern=r"^https?://[^/?#@]+(/[^?#]*)?$")], ...], NoDecode] = ()

    max_upload_bytes: int = Field(2 * 2**30, ge=1)
    max_json_bytes: int = Field(128 * 2**20, ge=1)
    max_decompressed_bytes: int = Field(8 * 2**30, ge=1)
    max_seconds: float = Field(3600, gt=0)
    max_fetch_seconds: float = Field(120, gt=0)
    max_trace_points: int = Field(10**6, ge=0)
    max_queued: int = Field(1000, ge=0)
    job_memory_bytes: int = Field(default_factory=lambda: usable_memory() // 2, ge=1)
    memory_bytes: int = Field(default_factory=lambda: usable_memory() * 2 // 3, ge=1)
    storage_quota_bytes: int = Field(50 * 2**30, ge=1)
    job_retention_seconds: float = Field(7 * 24 * 3600, ge=1)
    finished_job_bytes: int = Field(2**30, ge=1)
    drain_seconds: float = Field(8, ge=0)

    database_url: SecretStr | None = None
    storage_url: str | None = Field(None, pattern=r"^s3://[^/]+(/.*)?$")
    cache_bytes: int = Field(20 * 2**30, ge=0)
    dask_address: str | None = None

    @field_validator("api_keys", "url_prefixes", mode="before")
    @classmethod
    def _split(cls, items: object) -> object:
        return tuple(filter(None, map(str.strip, items.split(",")))) if isinstance(items, str) else items

    @field_validator("database_url")
    @classmethod
    def _is_postgresql(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not url.get_secret_value().startswith(("postgresql://", "postgres://", "postgresql+psycopg://")):
            raise ValueError("it must start with postgresql://")
        return url

    @property
    def scratch_dir(self) -> Path:
        return self.data_dir / "scratch"
