import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.needs import need


def test_systemd_finds_nothing_wrong_with_the_unit():
    need(shutil.which("systemd-analyze"), "needs systemd-analyze: apt-get install systemd")
    unit = Path("heeler-collect.service")
    shipped = (Path(__file__).parents[2] / "deploy" / unit).read_text()
    unit.write_text(shipped.replace("/opt/heeler/bin/heeler", sys.executable))
    result = subprocess.run(
        ["systemd-analyze", "verify", f"./{unit}"], capture_output=True, text=True, check=False
    )
    assert (result.returncode, unit.name in result.stderr) == (0, False), result.stderr
