"""Fixtures for the examiner's page: headless Chromium, and a running service."""

import os
import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.service import load_service_fixture, replace_impostor_distance, serve_in_thread


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("GRL_REQUIRE_SHARED") else pytest.skip)("needs chromium")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """A tab that fails the test on a script error, a policy violation or a request to another host."""
    errors, urls = [], []
    with browser.new_page() as page:
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
        page.on("request", lambda request: urls.append(request.url))
        yield page
    assert not errors
    assert {urlsplit(url).hostname for url in urls} <= {"127.0.0.1", None}


@pytest.fixture(scope="module")
def detector():
    """A detector that decides `different_person` for any two photos."""
    return replace_impostor_distance(load_service_fixture().detector, 0.0)


@pytest.fixture(scope="module")
def photo():
    return load_service_fixture().bona_fide


@pytest.fixture(scope="module")
def morph():
    return load_service_fixture().morph


@pytest.fixture(scope="module")
def client(detector):
    with serve_in_thread(detector, max_upload_mb=1) as client:
        yield client
