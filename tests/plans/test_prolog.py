"""The prolog that asks Heeler about a node, run by a real slurmd."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.collect.rig import append
from tests.console.conftest import bearing, settings
from tests.service.process import Service, fresh_xid
from tests.support.needs import need, until

SHIPPED = Path(__file__).parents[2] / "deploy/slurm/prolog.sh"


def prolog(url):
    need(shutil.which("curl"), "needs curl: apt-get install curl")
    path, token = Path("prolog.sh").resolve(), str(Path("cole").resolve())
    path.write_text(
        SHIPPED.read_text().replace("http://127.0.0.1:8470", url).replace("/etc/heeler/prolog.token", token)
    )
    path.chmod(0o755)
    return path


def status(path, node):
    return subprocess.run([path], env={"SLURMD_NODENAME": node}, capture_output=True, check=False).returncode


@pytest.mark.parametrize(("mode", "refused"), [("approve", 1), ("observe", 0)])
def test_it_refuses_an_unfit_node_unless_heeler_only_observes_or_is_down(mode, refused):
    with Service("--config", settings(Path()), "--mode", mode, headers=bearing("olga")) as service:
        service.http.post("/v1/ingest", content=fresh_xid("gpu1"))
        service.settled()
        path = prolog(service.url)
        assert service.http.get("/v1/nodes/gpu1/health").json()["fit"] is False
        until(lambda: status(path, "gpu1") == refused)
        assert status(path, "gpu2") == 0
    assert status(path, "gpu1") == 0


@pytest.mark.slurm
def test_slurm_drains_the_node_and_starts_no_job_on_it(slurm):
    conf = slurm.home / "slurm.conf"
    before = conf.read_text()
    with Service("--config", settings(Path()), "--mode", "approve", headers=bearing("olga")) as service:
        service.http.post("/v1/ingest", content=fresh_xid("gpu1"))
        until(lambda: service.http.get("/v1/nodes/gpu1/health").json()["refuse"])
        try:
            append(conf, f"Prolog={prolog(service.url)}\n")
            slurm("scontrol", "reconfigure")
            for node in ("gpu1", "gpu2"):
                slurm("sbatch", "-w", node, "--wrap", f"touch {Path(node).resolve()}")
            until(lambda: "Prolog error" in slurm.show("gpu1", "%E") and Path("gpu2").exists())
            assert not Path("gpu1").exists()
        finally:
            conf.write_text(before)
            slurm("scontrol", "reconfigure")
