import os
import subprocess

from tests.support.server import COMMAND, running_server

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_generated_requests_get_no_500_and_no_answer_off_the_schema(tmp_path):
    with running_server(max_seconds=0.5, job_memory_bytes=2**27) as server:
        server.upload(b"1 2\n3 4\n")
        options = [
            "--checks",
            CHECKS,
            "--seed",
            "1",
            "--max-examples",
            os.environ.get("FUZZ_CASES", "40"),
            "--generation-database",
            "none",
        ]
        options += [
            "--phases",
            "examples,fuzzing",
            "--suppress-health-check",
            "all",
            "--request-timeout",
            "60",
        ]
        command = [COMMAND.with_name("schemathesis"), "run", str(server.base_url.join("/openapi.json")), *options]
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stdout[-6000:]
