"""The index of the paper leaves out no number and points at the right pages."""

import json
import re
from pathlib import Path

import pytest

NBS = Path(__file__).parents[1] / "nbs"
LAST = {
    "Definition": 2,
    "Proposition": 10,
    "Lemma": 3,
    "Theorem": 8,
    "Corollary": 1,
    "Table": 10,
    "Figure": 2,
}
SECTIONS = [f"A.{n}" for n in range(1, 8)] + [f"D.{n}" for n in range(1, 6)] + ["F.5"]


def prose(path):
    cells = json.loads((NBS / path).read_text(encoding="utf-8"))["cells"]
    return "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")


def links(text):
    return re.findall(r"\]\(([^)]+\.ipynb)\)", text)


def numbers(kind, text):
    """The numbers in "Table 2", "Tables 2 and 6" and "Tables 2, 5 and 6"."""
    lists = re.findall(rf"{kind}s?\s+(\d+(?:(?:,|\s+and)\s+\d+)*)", text)
    return {int(number) for found in lists for number in re.findall(r"\d+", found)}


INDEX = prose("paper_index.ipynb")
ROWS = [(row.split("|")[1], links(row)) for row in INDEX.splitlines() if row.startswith("| ")]


@pytest.mark.parametrize("kind", LAST)
def test_every_number_leads_to_a_page_that_names_it(kind):
    listed = set()
    for label, pages in ROWS:
        for number in numbers(kind, label):
            assert number in numbers(kind, prose(pages[0])), f"{kind} {number} in {pages[0]}"
            listed.add(number)
    assert listed == set(range(1, LAST[kind] + 1))


def test_the_methods_are_listed():
    listed = {name.strip() for label, pages in ROWS if pages for name in label.split(",")}
    assert set(SECTIONS) <= listed


def test_every_link_resolves():
    assert [link for link in links(INDEX) if not (NBS / link).is_file()] == []
