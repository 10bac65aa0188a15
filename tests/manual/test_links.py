"""Whatever the manual points to exists, and so does every page that the code points to."""

import re
import tomllib

import pytest

from tests.manual.pages import PAGES, ROOT, name_of

SOURCE = ("certs", "charts", "examples", "policies", "tests", "webhook")


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    """Each relative link, as a file and an anchor."""
    for link in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"]+)', prose(page)):
        path, _, anchor = link.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_link_leads_to_a_file_and_a_heading(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]

    assert broken == []


def test_the_readme_links_to_every_page():
    readme, *others = PAGES

    assert set(others) - {file for file, _ in links(readme)} == set()


def test_every_page_that_the_code_or_the_chart_names_exists():
    files = (file for folder in SOURCE for file in (ROOT / folder).rglob("*"))
    # tests/compatibility/releases is a record of what earlier releases held.
    current = [
        it for it in files if it.suffix in {".py", ".yaml", ".tpl", ".txt"} and "releases" not in it.parts
    ]
    named = {page for file in current for page in re.findall(r"\bdocs/[\w/-]+\.md", file.read_text())}

    assert named
    assert named - set(map(name_of, PAGES)) == set()


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_path_that_a_page_names_exists(page):
    paths = re.findall(rf"`((?:{'|'.join(SOURCE)}|\.ci|\.github)/[^` ]*)`", prose(page))

    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_architecture_page_draws_the_layers_that_are_enforced():
    diagram = (ROOT / "docs/architecture.md").read_text().split("```")[1]
    drawn = re.findall(r"^  (\w.*?)  ", diagram.partition("policies/")[2], re.MULTILINE)
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    [layers] = (each["layers"] for each in contracts if each.get("containers") == ["podspread.policies"])

    assert drawn == layers[1:-1]  # The first is the facade, and the last holds single modules.
