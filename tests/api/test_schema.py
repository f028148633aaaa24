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
