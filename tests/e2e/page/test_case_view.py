"""An open case: its images, its case sheet, the keyboard and phone width."""

import io

import pypdfium2
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.support.page import build_payloads, choose_photos, expect_headlines, open_page
from tests.support.service import serve_in_thread

pytestmark = pytest.mark.e2e


def test_case_shows_images_face_box_and_score(page, client, detector, morph):
    image, portrait = Image.open(io.BytesIO(morph)), io.BytesIO()
    image.crop((image.width // 8, 0, image.width, image.height)).save(portrait, "PNG")  # not square
    morph = portrait.getvalue()
    result = detector.score(morph)
    open_page(page, client)
    choose_photos(page, {"photo.jpg": morph})
    expect(page.locator("figcaption")).to_contain_text(
        ["Photo", "Crop that was scored", "Evidence of a morph"]
    )
    expect(page.locator("#scores p")).to_contain_text(f"Score {result.score:.4f}")
    expect(page.locator("#scores p")).to_contain_text(f"the threshold of {detector.threshold.value:.4f}")
    score_marker, threshold_marker = (
        page.locator(f".{name}-marker").bounding_box() for name in ("score", "threshold")
    )
    is_above = score_marker["x"] + score_marker["width"] / 2 > threshold_marker["x"]
    assert is_above == (result.decision == "morph")
    expect(page.locator("figure").first).not_to_have_css("--aspect-ratio", "1")
    image, box = (page.locator(name).first.bounding_box() for name in ("figure img", ".face-box"))
    left, top = (box["x"] - image["x"]) / image["width"], (box["y"] - image["y"]) / image["height"]
    right, bottom = left + box["width"] / image["width"], top + box["height"] / image["height"]
    assert (left, top, right, bottom) == pytest.approx(tuple(result.face_box), abs=0.01)


def test_case_sheet_prints_one_case_on_one_page(page, client, detector, photo, morph):
    open_page(page, client)
    choose_photos(page, {"first.jpg": morph, "second.jpg": photo})
    expect_headlines(page, ["Suspected morph", "No morph found"])
    page.evaluate("() => { window.print = () => { document.title = 'printed'; }; }")
    page.get_by_role("button", name="Print case sheet").click()
    expect(page).to_have_title("printed")
    [sheet] = pypdfium2.PdfDocument(page.pdf(format="A4"))
    text = sheet.get_textpage().get_text_bounded()
    for expected_text in (
        "Suspected morph",
        "first.jpg",
        detector.sha256,
        "Request ID",
        "Strong",
        "Examiner",
    ):
        assert expected_text in text
    assert "second.jpg" not in text


def test_case_without_threshold_needs_attention(page, detector, photo):
    with serve_in_thread(detector.replace_threshold(None)) as client:
        open_page(page, client)
        choose_photos(page, {"photo.jpg": photo})
        expect(page.locator("#case-heading")).to_have_text("Scored, no decision")
        expect(page.get_by_label("Needs attention (1)")).to_be_visible()


def test_page_is_operable_by_keyboard(page, client, photo, morph):
    page.on("filechooser", lambda _: None)  # suppresses the native dialog
    open_page(page, client)
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#pair-panel")).to_be_visible()
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("Tab")
    with page.expect_file_chooser() as chooser:
        page.keyboard.press("Enter")
    chooser.value.set_files(build_payloads({"first.jpg": photo, "second.jpg": morph}))
    expect_headlines(page, ["No morph found", "Suspected morph"])
    expect(page.get_by_role("button", name="first.jpg")).to_be_focused()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Suspected morph")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name="second.jpg")).to_be_focused()


def test_decision_is_in_first_screen_at_phone_width(page, client, morph):
    page.set_viewport_size({"width": 360, "height": 640})
    open_page(page, client)
    choose_photos(page, {f"{'long' * 40}.jpg": morph})
    expect(page.get_by_role("heading", name="Suspected morph")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.get_by_role("button", name="Cases").click()
    expect(page.locator("#case-list .headline")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
