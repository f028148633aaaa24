"""Install the package, with no extras, and the client away from the checkout, and ask for a determinant.

It installs a wheel of the working tree, or whatever pip requirement is given as the argument.
"""

import math
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

from tests.support.server import running_server

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    venv.create(folder / "venv", with_pip=True)
    pip = [folder / "venv/bin/pip", "--quiet"]
    if not (wanted := sys.argv[1:]):
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", folder, Path(__file__).parents[1]], check=True)
        wanted = list(folder.glob("*.whl"))
    subprocess.run([*pip, "install", *wanted], check=True)
    venv.create(folder / "client", with_pip=True)
    subprocess.run(
        [folder / "client/bin/pip", "--quiet", "install", Path(__file__).parents[1] / "openapi/python"], check=True
    )
    with running_server(command=folder / "venv/bin/detserve") as server:
        result = server.result([[2, 1], [1, 3]], method="slq")
        assert abs(result["log_abs_det"] - math.log(5)) < 0.01, result
        assert server.get("/docs").status_code == server.get("/").status_code == 200
        use = f"import detserve_client as d, numpy; assert d.determinant(numpy.eye(99), url='{server.base_url}').sign"
        subprocess.run([folder / "client/bin/python", "-c", use], check=True, cwd=folder)
print("The installed package serves the installed client.")
