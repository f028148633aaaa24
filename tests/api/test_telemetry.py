import json

from prometheus_client.parser import text_string_to_metric_families

from tests.support.load import hammer
from tests.support.problems import assert_problem
from tests.support.server import running_server

KEY, WRONG = "a-key-that-must-stay-secret", "a-mistyped-key"


def test_logs_are_json_with_request_ids_and_hold_no_key():
    with running_server(workers=1, api_keys=KEY) as server:
        assert_problem(server.get("/metrics", headers={"Authorization": f"Bearer {WRONG}"}), 401, "unauthorized")
        server.headers["Authorization"] = f"Bearer {KEY}"
        named = server.submit([[2]], headers={"X-Request-ID": "trace-17"})
        unnamed = server.submit([[2]], headers={"X-Request-ID": '"}, {"level": "forged'})
        server.get(f"/v1/jobs/{KEY}?key={KEY}", headers={"X-Request-ID": KEY})
        server.get(f"/{KEY}")
        server.process.terminate()
        server.process.wait()
        text = server.log.read_text()
        assert not any(KEY.encode() in path.read_bytes() for path in server.data_dir.rglob("*") if path.is_file())
    assert not any(secret in text for secret in (KEY, WRONG, "forged"))
    lines = {line.get("request_id"): line for line in map(json.loads, text.splitlines())}
    for response in (named, unnamed):
        line = lines[response.headers["x-request-id"]]
        assert (line["route"], line["status"], line["job"]) == ("/v1/determinants", 200, response.json()["id"])
    assert named.headers["x-request-id"] == "trace-17"


def test_metrics_count_a_hundred_connections_requests_and_jobs():
    with running_server() as server:
        statuses = hammer(server.base_url.port, b'{"matrix": [[2]]}', connections=100, seconds=1)
        server.submit([[1, 2]])
        families = text_string_to_metric_families(server.get("/metrics").text)
    values = {
        (sample.name, *sorted(sample.labels.values())): sample.value for family in families for sample in family.samples
    }
    assert set(statuses) == {200}
    assert values["detserve_requests_total", "/v1/determinants", "200", "POST"] == statuses[200]
    assert values["detserve_jobs_total", "determinant", "exact", "succeeded"] == statuses[200]
    assert values["detserve_jobs_total", "", "determinant", "failed"] == 1
    assert (values["detserve_queue_length",], values["detserve_workers_ready",]) == (0, 3)
