"""The docs quote code that is compiled and run, and their links lead somewhere."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

LINK = re.compile(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)")
# A block of code after "From [name](file)", in any case, is a quotation.
QUOTATION = re.compile(r"[Ff]rom\s\[[^]]*\]\(([^)]*)\)[^\n]*:\n\n```\w+\n(.*?)```", re.S)


def read(file):
    return file.read_text(encoding="utf-8")


def unindented(code):
    return "\n".join(line.strip() for line in code.splitlines())


def links_in(page):
    return LINK.findall(re.sub(r"```.*?```", "", read(page), flags=re.S))


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", read(page), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_to_files_and_headings(page):
    for name, anchor in links_in(page):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors_of(target)


def test_quotations_are_as_in_their_files():
    quotations = [(page, *found) for page in PAGES for found in QUOTATION.findall(read(page))]
    assert len(quotations) >= 8
    for page, name, code in quotations:
        assert unindented(code) in unindented(read(page.parent / name)), f"{page.name}: {name}"


def test_each_example_and_page_is_linked_to():
    links = [(page, name) for page in PAGES for name, _ in links_in(page)]
    linked = {(page.parent / name).resolve() for page, name in links}
    examples = [file for file in ROOT.glob("examples/*.*") if file.suffix != ".txt"]
    assert [file for file in [*examples, *PAGES[1:]] if file not in linked] == []
