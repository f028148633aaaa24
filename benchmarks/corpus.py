"""Check every file of the corpus, every listed case and every PyTorch answer, through HTTP."""

import cmath
import gzip
import sys

import numpy as np

from benchmarks.cases import check_case
from benchmarks.common import Shared
from tests.support.calibration import covers
from tests.support.server import running_server
from tests.support.specs import affine, laplacian, row_standardized

DEFECTS = {
    "banner": "banner",
    "field": "field",
    "format": "format",
    "object": "object",
    "symmetry": ("symmetry", "vector"),
    "truncated": ("truncated", "expected", "banner"),
    "indices": "out of range",
    "too long": "more entries",
}


def expect(result, reference):
    value, sign = reference["logabsdet"], reference["sign"]
    if value is None:
        assert (result["sign"], result["log_abs_det"]) == (0, None), result
        return
    # The references are floating-point results too; the manifest shows how far two of them differ.
    slack = 1e-8 + reference.get("check", {}).get("abs_diff", 0)
    assert result["interval"]["low"] - slack <= value <= result["interval"]["high"] + slack, result
    assert result["converged"], result
    if isinstance(sign, list):
        assert abs(cmath.exp(1j * result["phase"]) - complex(*sign)) < 1e-8, result
    else:
        assert result["sign"] == sign, result


def check_graph(server, stored, entry):
    result = server.result(laplacian(stored))
    expect(result, entry | {"logabsdet": entry["log_spanning_trees"], "sign": 1})


def check_weights(server, stored, entry):
    weights, references = row_standardized(stored), entry["logdet_I_minus_rhoW"]
    for rho, reference in references.items():
        expect(server.result(affine(weights, scale=-float(rho), shift=1)), reference)
    rho = [*map(float, references), *np.linspace(-0.999, 0.999, 50)]
    curve = server.result(weights, "curves", rho=rho)
    assert curve["converged"], curve
    for at, reference in enumerate(references.values()):
        assert curve["low"][at] - 1e-8 <= reference["logabsdet"] <= curve["high"][at] + 1e-8, (rho[at], curve)


def check_points(server, content, entry):
    """The references use the first rows, standardised over all: so send those rows, with scaled lengthscales."""
    lines, header = gzip.decompress(content).splitlines(), int(entry["header"])
    positions = range(entry["dimension"])
    spreads = np.loadtxt(lines[header:], delimiter=",", usecols=positions).std(axis=0)
    for reference in entry["kernel_logdets"]:
        kernel = {
            "kind": "kernel",
            "points": server.upload(b"\n".join(lines[: header + reference["rows"]])),
            "columns": entry["input_columns"] if header else list(positions),
            "kernel": reference["kernel"].partition(":")[0],
            "lengthscale": (reference["lengthscale"] * spreads).tolist(),
            "noise": reference["noise_variance"],
        }
        expect(server.result(kernel), reference)


def check_refusal(response, entry):
    assert response.status_code in (413, 422), response.text
    detail = response.json()["detail"]
    if "7.3" in entry["format"]:
        assert "v7.3" in detail and "-v7" in detail, detail
    elif "vector" in (entry.get("banner") or ""):
        assert "not a matrix" in detail, detail
    else:
        causes = next((causes for word, causes in DEFECTS.items() if word in entry["defect"]), "Line")
        assert any(cause in detail for cause in ([causes] if isinstance(causes, str) else causes)), detail


def check_file(server, content, entry):
    options = {"format": "edges"} if entry["format"].startswith("edge list") else {}
    response = server.post("/v1/matrices", content=content, params=options)
    if entry["kind"] == "format-invalid" or entry.get("object") == "vector" or "7.3" in entry["format"]:
        return check_refusal(response, entry)
    assert response.status_code == 201, response.text
    record = response.json()
    stored = {"kind": "stored", "id": record["id"]}
    if entry["kind"] == "points":
        assert record["shape"] == [entry["n"], entry["columns"]], record
        return check_points(server, content, entry)
    for name, reference in entry.get("variables", {None: entry}).items():
        array = next(array for array in record["arrays"] if name in (None, array["name"]))
        assert array["shape"] == reference.get("shape", [reference["n"]] * 2), array
        assert array["nnz"] == reference["nnz"], array
        if "logabsdet" in reference:
            expect(server.result(stored | {"name": name}), reference)
    for kappa, reference in entry.get("logdet_I_minus_kappaD", {}).items():
        wilson = affine(stored, scale=-float(kappa), shift=1)
        expect(server.result(wilson), reference)
        for method in ("sphere", "inverse_sphere", "importance", "slq"):
            result = server.result(wilson, method=method, atol=3, confidence=0.999, seed=0)
            assert result["converged"] and covers(result, reference["logabsdet"]), result
    return {"graph": check_graph, "weights": check_weights}.get(entry["kind"], lambda *_: None)(server, stored, entry)


def check_flow(server, case):
    expect(server.result(case["matrix"]), {"logabsdet": case["log_abs_det"], "sign": case["sign"]})


def main():
    shared = Shared.from_command_line(__doc__)
    checks = [(file, check_file, shared.path(file).read_bytes(), entry) for file, entry in shared.manifest.items()]
    checks += [(case["id"], check_case, case) for case in shared.json("cases.json")]
    checks += [(case["id"], check_flow, case) for case in shared.json("flow_cases.json")]
    failed = 0
    with running_server() as server:
        for name, check, *arguments in checks:
            try:
                check(server, *arguments)
            except AssertionError as error:
                failed += 1
                print(f"{name}: {str(error)[:600]}")
    print(f"{len(checks) - failed} passed, {failed} failed")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
