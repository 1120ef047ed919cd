import re
import tomllib
from pathlib import Path

import pytest

from heeler.cli import settings
from heeler.cli.commands.init_proposals import proposals
from tests.service.process import Service

SETTING = re.compile(r"^#(?=\S)", re.MULTILINE)


def test_it_writes_the_defaults_and_never_overwrites(heeler):
    defaults = settings.load(None)
    assert "heeler doctor" in heeler("init").stdout
    written = settings.load(None)
    assert written.site.model_copy(update={"tokens": (), "client": defaults.site.client}) == defaults.site
    assert written.policy.model_dump() == defaults.policy.model_dump()
    Path("heeler.toml").write_text("mine")
    again = heeler("init")
    assert (again.returncode, "already there" in again.stderr) == (2, True)
    assert Path("heeler.toml").read_text() == "mine"
    assert "cannot write none/a.toml" in heeler("init", "--config", "none/a.toml").stderr


@pytest.mark.parametrize("other", ["slurm", "kubernetes"])
def test_all_that_it_offers_can_be_uncommented_and_its_defaults_are_the_real_ones(heeler, other):
    defaults = settings.load(None)
    heeler("init")
    paragraphs = Path("heeler.toml").read_text().split("\n\n")
    text = SETTING.sub("", "\n\n".join(one for one in paragraphs if f"[act.{other}]" not in one))
    Path("heeler.toml").write_text(text)
    loaded = settings.load(None)
    assert set(settings.Site.model_fields) - set(tomllib.loads(text)) == {"limits"}
    assert loaded.site.service == defaults.site.service
    assert loaded.policy.model_dump(exclude={"modes"}) == defaults.policy.model_dump(exclude={"modes"})


def test_it_makes_a_private_token_that_the_service_asks_for_and_the_commands_send(heeler):
    Path('a "site"').mkdir()
    config = Path('a "site"/heeler.toml').absolute()
    heeler("init", "--config", config)
    token = config.with_suffix(".token")
    assert token.stat().st_mode & 0o777 == 0o600
    with Service("--config", config, "--mode", "auto") as service:
        assert service.http.post("/v1/pause").status_code == 401
        assert heeler("pause", "--config", config, "--url", service.url).returncode == 0
    kept = token.read_text()
    config.unlink()
    heeler("init", "--config", config)
    assert token.read_text() == kept


def test_it_proposes_what_the_machines_files_show_as_valid_settings():
    files = {
        "bus/pci/devices/0000:05:00.0/vendor": "0x1002",
        "bus/pci/devices/0000:05:00.0/class": "0x120000",
        "bus/pci/devices/0000:06:00.0/vendor": "0x10de",
        "bus/pci/devices/0000:06:00.0/class": "0x068000",
        "class/infiniband/rdmap0/ports/1/link_layer": "Unspecified",
        "class/dmi/id/sys_vendor": "Amazon EC2",
    }
    for name, text in files.items():
        Path("sys", name).parent.mkdir(parents=True, exist_ok=True)
        Path("sys", name).write_text(f"{text}\n")
    Path("heeler.toml").write_text("\n".join(one.settings for one in proposals(Path())))
    assert settings.load(None).site.collect.model_fields_set - {"slurm"} == {"amd", "sysfs", "cloud"}
