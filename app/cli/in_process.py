"""Estimate in the command's own process."""

import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from app.errors import ProblemError
from app.estimation.request import refusal
from app.jobs.messages import Done, Interim
from app.jobs.tasks import Estimate, Task, Upload, parse_request
from app.jobs.warm_up import warm_up
from app.linalg import threads
from app.linalg.budget import Overseer
from app.machine import usable_cores
from app.matrices.loaded import ReadingOptions
from app.settings import Settings


def estimate_in_process(
    settings: Settings, file: Path, reading: dict[str, Any], request: Callable[[str], Any], show: Callable[[Any], None]
) -> None:
    def body(matrix_id: str) -> bytes:
        return json.dumps(request(matrix_id)).encode()

    try:
        options = ReadingOptions(filename=file.name[-255:], **reading)
    except ValidationError as error:
        raise refusal(error.errors(include_url=False), reading) from None
    seed = parse_request("determinant", body(""), settings).seed
    warm_up()
    threads.set_count(usable_cores())
    with tempfile.TemporaryDirectory() as folder:
        settings = settings.model_copy(update={"data_dir": Path(folder), "storage_url": None})
        settings.scratch_dir.mkdir()

        def send(message: object) -> None:
            if isinstance(message, Interim):
                show(json.loads(message.json))

        def run(task: Task) -> bytes:
            if isinstance(outcome := task.outcome(settings, send, Overseer()), ProblemError):
                raise outcome
            assert isinstance(outcome, Done)
            return outcome.json

        matrix_id = run(Upload("", "local", file, options, settings.storage_quota_bytes)).decode()
        show(json.loads(run(Estimate(f"{seed:x}", "local", "determinant", body(matrix_id)))))
