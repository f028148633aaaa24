"""Run the TypeScript client's example against a live server that requires a key."""

import os
import subprocess
from pathlib import Path

from tests.support.server import running_server

with running_server(api_keys="typescript") as server:
    address = {"DETSERVE_URL": str(server.base_url).rstrip("/"), "DETSERVE_API_KEY": "typescript"}
    folder = Path(__file__).parents[1] / "openapi/typescript"
    subprocess.run(["npm", "run", "--silent", "example"], cwd=folder, env=os.environ | address, check=True, timeout=120)
