"""The manual's examples are real."""

import re
from pathlib import Path

import pytest

from heeler.cli import settings
from tests.scene import read
from tools import schemas

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


def test_the_readme_shows_what_the_demo_prints(heeler):
    (example,) = blocks("README.md", "text")
    assert example in heeler("demo").stdout


@pytest.mark.parametrize("page", ["docs/configuration.md", "docs/decisions.md", "docs/faults.md"])
def test_the_example_settings_are_valid_and_change_the_policy(page):
    defaults = settings.load(None).policy.model_dump()
    Path("heeler.toml").write_text(*blocks(page, "toml"))
    assert settings.load(None).policy.model_dump() != defaults


@pytest.mark.parametrize(("language", "format"), [("csv", "inventory"), ("json", "tenant-reports")])
def test_the_example_inputs_are_read_whole(language, format):
    reading = read(*blocks("docs/inputs.md", language))
    assert (reading.format, reading.skipped) == (format, 0)


def test_the_schemas_are_those_of_the_models():
    assert {path.name: path.read_text() for path in schemas.FOLDER.iterdir()} == schemas.files(), (
        "run: make schemas"
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", page.read_text()):
        headings = re.findall(r"^#+ (.*)", (page.parent / path).read_text(errors="replace"), re.MULTILINE)
        assert not anchor or anchor in {
            re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
        }
