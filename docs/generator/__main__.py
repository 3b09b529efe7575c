"""`python -m docs.generator` rewrites the generated reference pages."""

from docs.generator.pages import render_pages

for path, text in render_pages().items():
    path.write_text(text, encoding="utf-8")
    print(f"Wrote {path}")
