"""Settings, read from DETSERVE_* environment variables."""

import os
from pathlib import Path
from typing import Annotated

import platformdirs
import psutil
from pydantic import Field, SecretStr, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="DETSERVE_", env_ignore_empty=True, frozen=True)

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
    job_memory_bytes: int = Field(default_factory=lambda: psutil.virtual_memory().total // 2, ge=1)
    finished_job_bytes: int = Field(256 * 2**20, ge=1)

    @field_validator("api_keys", "url_prefixes", mode="before")
    @classmethod
    def _split(cls, items: object) -> object:
        return tuple(filter(None, map(str.strip, items.split(",")))) if isinstance(items, str) else items

    @property
    def scratch_dir(self) -> Path:
        return self.data_dir / "scratch"
