import re

import jsonschema
import pytest

from app.estimation.methods import METHOD_NAMES


def test_the_docs_page_needs_no_other_host(server):
    page = server.get("/docs").text
    assets = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert len(assets) >= 2
    assert "://" not in page
    assert all(server.get(asset).status_code == 200 for asset in assets)


def test_probes_answer(server):
    assert server.get("/healthz").json() == {"status": "ok"}
    assert server.get("/readyz").json() == {"status": "ready", "workers": 2}


@pytest.mark.parametrize("method", METHOD_NAMES)
def test_requests_and_responses_follow_the_schema(server, method):
    components = server.get("/openapi.json").json()["components"]
    matrix = {"kind": "affine", "matrix": [[0.1, 0.2], [0.3, 0.1]], "shift": 1}
    request = {"matrix": matrix, "method": method, "samples": 1, "bounds": True}
    job = server.post("/v1/determinants", json=request).json()
    for document, name in ((request, "DeterminantRequest"), (job, "DeterminantJob")):
        jsonschema.validate(document, {"$ref": f"#/components/schemas/{name}", "components": components})


def test_every_example_is_answered_and_every_field_described(server):
    schema = server.get("/openapi.json").json()
    for route in ("determinants", "batches", "curves", "traces"):
        examples = schema["paths"][f"/v1/{route}"]["post"]["requestBody"]["content"]["application/json"]["examples"]
        assert examples
        assert all(
            server.post(f"/v1/{route}", json=each["value"]).json()["result"]["converged"] for each in examples.values()
        )
    fields = {
        (name, field): about
        for name, model in schema["components"]["schemas"].items()
        for field, about in model.get("properties", {}).items()
    }
    assert [place for place, about in fields.items() if not {"description", "const"} & set(about)] == []
