"""Batches of single photos: counts, filter, export, cancellation and retry."""

import csv
import io

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.support.page import choose_photos, drop_files, expect_headlines, open_page
from tests.support.service import serve_in_thread

pytestmark = pytest.mark.e2e


def test_batch_is_counted_filtered_and_exported(page, client, detector, photo, morph):
    markup_name, formula_name = "<img src=x onerror=alert(1)>.jpg", '=1+1,"é".jpg'
    open_page(page, client)
    drop_files(page, "header", {markup_name: morph, formula_name: photo, "notes.png": b"text"})
    expect_headlines(page, ["Suspected morph", "No morph found", "Unusable photo"])
    expect(page.locator("#case-list .name").first).to_have_text(markup_name)
    expect(page.get_by_role("status")).to_have_text("3 of 3 checked")
    expect(page.locator("#counts li")).to_have_text(
        ["1 Suspected morph", "1 Unusable photo", "1 No morph found"]
    )

    page.get_by_label("Needs attention (2)").check()
    expect_headlines(page, ["Suspected morph", "Unusable photo"])
    page.get_by_role("button", name="notes.png").click()
    expect(page.locator("#decision")).to_contain_text("The file is not an image.")
    expect(page.locator("body")).not_to_contain_text("not_an_image")

    with page.expect_download() as download:
        page.get_by_role("button", name="Export CSV").click()
    rows = list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))
    assert [(row["path"], row["decision"], row["status"]) for row in rows] == [
        (markup_name, "morph", "ok"),
        (f"'{formula_name}", "bona_fide", "ok"),
        ("notes.png", "", "not_an_image"),
    ]
    assert float(rows[0]["score"]) == detector.score(morph).score
    assert (rows[0]["detector_sha256"], float(rows[0]["threshold"])) == (
        detector.sha256,
        detector.threshold.value,
    )
    assert len({row["request_id"] for row in rows}) == 3


def test_batch_keeps_results_when_service_stops_and_retries_the_rest(page, detector, photo, morph):
    held_routes = []
    page.route("**/score?*", lambda route: held_routes.append(route), times=1)
    with serve_in_thread(detector) as client:
        open_page(page, client)
        with page.expect_request("**/score?*"):
            choose_photos(page, {"first.jpg": morph, "second.jpg": photo, "third.jpg": morph})
        expect_headlines(page, ["Checking…", "Waiting", "Waiting"])
        last_response = client.post("/score", files={"photo": morph}).json()
    held_routes[0].fulfill(json=last_response)  # the page receives it after the service has stopped
    expect_headlines(page, ["Suspected morph", "Not checked", "Not checked"])
    page.get_by_role("button", name="second.jpg").click()
    expect(page.locator("#decision")).to_contain_text("The service cannot be reached")
    with serve_in_thread(detector, port=client.base_url.port):
        page.get_by_role("button", name="Retry 2").click()
        expect_headlines(page, ["Suspected morph", "No morph found", "Suspected morph"])
        expect(page.locator("#decision")).to_contain_text("No morph found")


def test_batch_is_cancelled_and_retried(page, client, photo, morph):
    page.route("**/score?*", lambda _: None, times=1)  # never responds
    open_page(page, client)
    with page.expect_request("**/score?*"):
        choose_photos(page, {"first.jpg": morph, "second.jpg": photo})
    page.get_by_role("button", name="Cancel").click()
    expect_headlines(page, ["Not checked", "Not checked"])
    expect(page.get_by_role("status")).to_have_text("0 of 2 checked")
    page.get_by_role("button", name="Retry 2").click()
    expect_headlines(page, ["Suspected morph", "No morph found"])


@pytest.mark.parametrize(
    ("status_code", "expected_headline"), [(503, "No morph found"), (502, "Not checked")]
)
def test_upload_is_repeated_only_for_full_queue(page, client, photo, status_code, expected_headline):
    response = {"status": status_code, "headers": {"Retry-After": "1"}, "json": {"request_id": "id"}}
    page.route("**/score?*", lambda route: route.fulfill(**response), times=1)
    open_page(page, client)
    choose_photos(page, {"photo.jpg": photo})
    expect_headlines(page, [expected_headline])
    assert f" {status_code}" not in page.locator("#decision").inner_text()


def test_multi_page_file_lists_every_page_at_phone_width(page, client, photo, morph):
    scan = io.BytesIO()
    Image.open(io.BytesIO(photo)).save(
        scan,
        "TIFF",
        save_all=True,
        compression="tiff_adobe_deflate",
        append_images=[Image.open(io.BytesIO(morph))],
    )
    page.set_viewport_size({"width": 360, "height": 640})
    open_page(page, client)
    choose_photos(page, {"scan.tif": scan.getvalue()})
    expect_headlines(page, ["No morph found", "Suspected morph"])
    expect(page.locator("#case-list .name").last).to_have_text("scan.tif, page 2 of 2")


def test_results_are_discarded_only_after_confirmation(page, client):
    dialog_types = []
    open_page(page, client)
    page.on("dialog", lambda dialog: (dialog_types.append(dialog.type), dialog.dismiss()))
    choose_photos(page, {"empty.jpg": b""})
    with page.expect_popup():
        page.locator("footer a").click()
    page.get_by_role("button", name="Clear", exact=True).click()
    with page.expect_event("dialog"):
        page.evaluate("setTimeout(() => location.reload())")
    expect_headlines(page, ["Unusable photo"])
    assert dialog_types == ["confirm", "beforeunload"]


def test_clear_removes_every_case(page, client):
    open_page(page, client)
    page.on("dialog", lambda dialog: dialog.accept())
    choose_photos(page, {"empty.jpg": b""})
    page.get_by_role("button", name="Clear", exact=True).click()
    expect(page.locator("#case-list li")).to_have_count(0)
    expect(page.locator("#case")).to_be_hidden()
