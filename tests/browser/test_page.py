import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.server import running_server

KEY = "page-key"


@pytest.fixture(scope="module")
def server():
    with running_server(api_keys=KEY) as server:
        yield server


@pytest.fixture
def page(server, request):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, addresses, faults = (
            browser.new_page(
                viewport={"width": 1180, "height": 780}, permissions=["clipboard-read", "clipboard-write"]
            ),
            [],
            [],
        )
        page.on("request", lambda sent: addresses.append(sent.url.removeprefix("blob:")))
        page.on("pageerror", faults.append)
        expect.set_options(timeout=60_000)
        page.goto(str(server.base_url))
        page.fill("#matrix", "[[1]]")
        page.click("#run")
        expect(page.locator("#error")).to_contain_text("valid key")
        page.fill("#key", KEY)
        yield page
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=Path(folder, f"{request.node.name}.png"), full_page=True)
        assert not faults
        assert all(address.startswith((str(server.base_url), "data:")) for address in addresses)


def run_copied_call(page, folder):
    page.click("#copy")
    expect(page.locator("#copy")).to_have_text("Copied")
    script = page.evaluate("navigator.clipboard.readText()")
    assert KEY not in script
    environment = {"PATH": os.environ["PATH"], "DETSERVE_API_KEY": KEY}
    printed = subprocess.run(["sh", "-c", script], cwd=folder, env=environment, capture_output=True, text=True).stdout
    return json.loads(printed[printed.rindex('{"id"') :])


def test_a_pasted_matrix_and_its_curl_agree(page, tmp_path):
    page.fill("#matrix", "2\t1\n1\t-3")
    page.click("#run")
    expect(page.locator("#status")).to_contain_text("det ≈ -7")
    assert run_copied_call(page, tmp_path)["result"]["determinant"] == pytest.approx(-7)
    page.fill("#matrix", "1e5 0\n0 2e9")
    page.click("#run")
    expect(page.locator("#status")).to_contain_text("det ≈ 2e+14")


def test_a_dropped_files_name_stays_text(page, tmp_path):
    name, content = "<img src=x onerror=alert(1)>'$(touch run)'.csv", "2.0,1\n1,3\n"
    (tmp_path / name).write_text(content)
    dropped = page.evaluate_handle(
        "([name, text]) => { const d = new DataTransfer(); d.items.add(new File([text], name)); return d }",
        [name, content],
    )
    page.dispatch_event("#matrix", "drop", {"dataTransfer": dropped})
    page.click("#run")
    expect(page.locator("#status")).to_contain_text("det ≈ 5")
    assert run_copied_call(page, tmp_path)["result"]["determinant"] == pytest.approx(5)
    assert not (tmp_path / "run").exists()
    expect(page.locator("img")).to_have_count(1)


def test_an_error_quotes_markup_as_text_on_a_phone(page):
    page.set_viewport_size({"width": 380, "height": 700})
    page.fill("#matrix", '{"kind": "<b>bold</b>"}')
    page.click("#run")
    expect(page.locator("#error")).to_contain_text("<b>bold</b>")
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_every_example_converges(page):
    for index in range(1, page.locator("#example option").count()):
        page.select_option("#example", index=index)
        page.click("#run")
        expect(page.locator("#status")).to_contain_text("succeeded")
        expect(page.locator("#warnings")).to_be_empty()


def test_a_job_is_watched_and_cancelled(page):
    page.select_option("#example", index=2)
    page.fill("#atol", "0.000001")
    page.click("#run")
    expect(page.locator("#plot")).to_be_visible()
    expect(page.locator("#status")).not_to_have_text(page.locator("#status").inner_text())
    page.click("#cancel")
    expect(page.locator("#status")).to_contain_text("cancelled")
    expect(page.locator("#answer")).to_contain_text("±")
    expect(page.locator("#plot")).not_to_have_js_property("naturalWidth", 0)
