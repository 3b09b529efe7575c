"""Actions on the examiner's page, through playwright."""

from playwright.sync_api import expect

_DROP_SCRIPT = """(element, files) => {
  const dataTransfer = new DataTransfer();
  for (const [name, bytes] of files) dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
  element.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


def open_page(page, client):
    page.goto(str(client.base_url))
    expect(page.locator("#service-status")).to_contain_text("grl_open")


def build_payloads(contents_by_name):
    return [{"name": name, "mimeType": "", "buffer": content} for name, content in contents_by_name.items()]


def choose_photos(page, contents_by_name):
    page.get_by_label("Choose photos").set_input_files(build_payloads(contents_by_name))


def drop_files(page, selector, contents_by_name):
    files = [[name, list(content)] for name, content in contents_by_name.items()]
    page.locator(selector).evaluate(_DROP_SCRIPT, files)


def submit_pair(page, document, reference):
    page.get_by_label("Document with reference").check()
    for role, content in (("document", document), ("reference", reference)):
        page.get_by_label(f"Choose {role} photo").set_input_files(build_payloads({f"{role}.jpg": content}))
    page.get_by_role("button", name="Check pair").click()


def expect_headlines(page, headlines):
    expect(page.locator("#case-list .headline:visible")).to_have_text(headlines)
