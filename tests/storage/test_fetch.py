import gzip
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from app.storage.fetch import is_allowed
from tests.support.problems import assert_problem
from tests.support.server import running_server
from tests.support.specs import kronecker

TABLE = b"2,1\n1,3\n"
REDIRECTS = {"/data/moved": "/data/a.csv", "/data/out": "/private/a.csv", "/data/loop": "/data/loop"}


class Files(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        self.send_response(302 if self.path in REDIRECTS else 404 if "missing" in self.path else 200)
        if self.path in REDIRECTS:
            self.send_header("Location", REDIRECTS[self.path])
        if self.path == "/data/encoded":
            self.send_header("Content-Encoding", "gzip")
        self.end_headers()
        with suppress(OSError):
            for _ in range(30 if self.path == "/data/slow" else 0):
                self.wfile.write(b"\n")
                time.sleep(0.1)
            bodies = {"/data/encoded": gzip.compress(gzip.compress(TABLE)), "/data/large": b" " * 10_001}
            self.wfile.write(bodies.get(self.path, TABLE))

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def site():
    with ThreadingHTTPServer(("127.0.0.1", 0), Files) as site:
        site.asked, site.root = [], f"http://127.0.0.1:{site.server_port}"
        threading.Thread(target=site.serve_forever, daemon=True).start()
        yield site
        site.shutdown()


@pytest.fixture(scope="module")
def fetching(site):
    with running_server(
        workers=1, url_prefixes=f"{site.root}/data", max_upload_bytes=10_000, max_fetch_seconds=1
    ) as server:
        yield server


def url(site, path):
    return {"kind": "url", "url": site.root + path}


@pytest.mark.parametrize("path", ["/data/a.csv", "/data/moved", "/data/encoded", "/data/a.csv?v=1"])
def test_a_file_under_the_prefix_is_fetched(fetching, site, path):
    assert fetching.result(url(site, path))["determinant"] == pytest.approx(5)


def test_a_file_named_twice_is_fetched_once(fetching, site):
    fetching.result(kronecker(*[url(site, "/data/once")] * 2))
    assert site.asked.count("/data/once") == 1


@pytest.mark.parametrize(
    "path", ["/private/a.csv", "/database", "/data/out", "/data/../private/a.csv", "/data/%2e%2e/private/a.csv"]
)
def test_nothing_outside_the_prefix_is_requested(fetching, site, path):
    assert_problem(fetching.submit(url(site, path)), 403, "url_not_allowed")
    assert not [asked for asked in site.asked if "private" in asked or "database" in asked]


def test_by_default_no_address_is_allowed(server, site):
    assert_problem(server.submit(url(site, "/data/never")), 403, "url_not_allowed", "DETSERVE_URL_PREFIXES")
    assert "/data/never" not in site.asked


@pytest.mark.parametrize(
    ("path", "status", "code", "mention"),
    [
        ("/data/missing", 422, "fetch_failed", "status 404"),
        ("/data/loop", 422, "fetch_failed", "redirects"),
        ("/data/slow", 422, "fetch_failed", "over 1 s"),
        ("/data/large", 413, "too_large", "10000 bytes"),
    ],
)
def test_a_failed_fetch_names_its_cause(fetching, site, path, status, code, mention):
    assert_problem(fetching.submit(url(site, path)), status, code, mention)


@pytest.mark.parametrize(
    ("address", "allowed"),
    [
        ("https://EXAMPLE.org:443/data/a b.mtx", True),
        ("https://example.org.example.net/data/a", False),
        ("https://example.org@example.net/data/a", False),
        ("https://example.org:8443/data/a", False),
        ("http://example.org/data/a", False),
        ("https://example.org/data/..%2fa", False),
        ("https://example.org/data/%252e%252e/a", False),
        ("https://example.org/data/..;/a", False),
        ("https://example.org/data/..\\a", False),
        ("file:///data/a", False),
    ],
)
def test_prefixes_are_compared_as_parsed_addresses(address, allowed):
    assert is_allowed(httpx.URL(address), ("https://example.org/data/",)) == allowed
