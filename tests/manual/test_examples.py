"""The manual's examples are real."""

import re
import tomllib
from pathlib import Path

import pytest

from heeler.cli import settings
from heeler.sources import registry
from tests.manual.pages import PAGES, ROOT, blocks
from tests.support.log_builder import LogBuilder, read
from tools import schemas, settings_reference


def test_the_readme_shows_what_why_and_the_demo_print(heeler):
    why, demo = blocks("README.md", "text")
    assert why in heeler("why", "4711", ROOT / "examples/last-night").stdout
    assert demo in heeler("demo").stdout


@pytest.mark.parametrize("page", ["docs/configuration.md", "docs/pricing.md", "docs/diagnosis.md"])
def test_the_example_settings_are_valid_and_change_the_policy(page):
    defaults = settings.load(None).policy.model_dump()
    Path("heeler.toml").write_text("\n".join(blocks(page, "toml")))
    assert settings.load(None).policy.model_dump() != defaults


@pytest.mark.parametrize(("language", "format"), [("csv", "inventory"), ("json", "tenant-reports")])
def test_the_example_inputs_are_read_whole(language, format):
    reading = read(*blocks("docs/inputs.md", language))
    assert (reading.format, reading.skipped) == (format, 0)


def test_the_schemas_are_those_of_the_models():
    assert {path.name: path.read_text() for path in schemas.FOLDER.iterdir()} == schemas.files(), (
        "run: make schemas"
    )


def test_the_settings_reference_is_that_of_the_settings():
    assert settings_reference.PAGE.read_text() == settings_reference.page(), "run: make schemas"


def test_the_example_reader_finds_the_example_fault(monkeypatch):
    exec(*blocks("docs/contributing.md", "python"), cdu := {})
    monkeypatch.setattr(
        registry, "TEXT", (registry.Format("cdu", "bmc", cdu["recognises"], cdu["read"]), *registry.TEXT)
    )
    log = "2026-03-01T10:00:00Z cdu gpu007 Pump 2 failed\nnoise\n"
    assert (read(log).format, read(log).records, read(log).skipped) == ("cdu", 1, 1)
    incident = (
        LogBuilder().add("cdu.log", log).incident(**tomllib.loads(blocks("docs/diagnosis.md", "toml")[0]))
    )
    assert (incident.cause.kind, incident.decision.nodes) == ("pump_failure", ("gpu007",))


@pytest.mark.parametrize("page", [ROOT / page for page in PAGES], ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists() or path.startswith("https://")
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in {
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            }


def test_the_readme_lists_every_page():
    assert [page for page in PAGES[1:] if f"]({page}) |" not in (ROOT / "README.md").read_text()] == []
