"""A document with its reference."""

import pytest
from attrs import evolve
from playwright.sync_api import expect

from tests.support.page import choose_photos, drop_files, expect_headlines, open_page, submit_pair
from tests.support.service import serve_in_thread

pytestmark = pytest.mark.e2e


def test_reference_is_used_for_one_check_only(page, client, photo, morph):
    open_page(page, client)
    submit_pair(page, photo, morph)
    expect_headlines(page, ["Different people"])
    expect(page.locator(".file-name")).to_have_text(["No file chosen"] * 2)
    drop_files(page, "#document-field", {"next.jpg": morph})
    expect(page.get_by_role("button", name="Check pair")).to_be_disabled()

    drop_files(page, "#reference-field", {"unused.jpg": photo})
    page.get_by_label("Single photos").check()
    choose_photos(page, {"first.jpg": morph, "second.jpg": photo})
    expect_headlines(page, ["Suspected morph", "No morph found", "Different people"])


def test_dropped_file_replaces_reference_and_is_not_scored(page, client):
    open_page(page, client)
    page.get_by_label("Document with reference").check()
    for name in ("old.jpg", "new.jpg"):
        drop_files(page, "#reference-field", {name: b"x"})
    expect(page.locator(".file-name")).to_have_text(["No file chosen", "new.jpg"])
    drop_files(page, "header", {"misplaced.jpg": b"x"})
    expect(page.get_by_role("alert")).to_contain_text("Drop the file on the document field")
    drop_files(page, "#reference-field", {"first.jpg": b"x", "second.jpg": b"x"})
    expect(page.get_by_role("alert")).to_have_text("The reference field takes one file, not 2.")
    expect(page.locator(".file-name")).to_have_text(["No file chosen"] * 2)
    expect(page.locator("#case-list li")).to_have_count(0)


@pytest.mark.parametrize(
    ("is_copy", "expected_label"), [(False, "Different people"), (True, "Same photo twice")]
)
def test_pair_reports_morphed_document(page, client, detector, photo, morph, is_copy, expected_label):
    open_page(page, client)
    submit_pair(page, morph, morph if is_copy else photo)
    expect(page.locator("#case-heading")).to_have_text(f"{expected_label}; the document looks morphed")
    expect(page.locator("#scores p")).to_contain_text(f"Document alone {detector.score(morph).score:.4f}")
    expect(page.get_by_role("img", name="Reference photo")).to_be_visible()


@pytest.mark.parametrize(
    ("document_size", "reference_size", "expected_text"),
    [
        (1, 2_000_000, "The reference is too large (1.9 MB)."),
        (2_000_000, 1, "The document is too large (1.9 MB)."),
        (700_000, 700_000, "The two photos together are too large (1.3 MB)."),
    ],
)
def test_pair_names_oversized_photo(page, client, document_size, reference_size, expected_text):
    open_page(page, client)
    submit_pair(page, bytes(document_size), bytes(reference_size))
    expect(page.locator("#case-description")).to_have_text(f"{expected_text} The limit is 1 MB.")


def test_pair_mode_is_absent_without_pair_stage(page, detector):
    with serve_in_thread(evolve(detector, pair_stage=None)) as client:
        open_page(page, client)
        expect(page.get_by_label("Document with reference")).to_be_hidden()
