import socket
import subprocess
import sys

from heeler import reporter
from heeler.reporter import Reporter
from tests.service.process import Service
from tests.support.needs import until

LOOP = """
import runpy, sys
heeler = runpy.run_path(sys.argv[1])["Reporter"]()
for step in range(40):
    times = {f"n{node}": 1.5 if node == 2 and step >= 20 else 1.0 for node in range(4)}
    heeler.step(step, max(times.values()), times)
heeler.checkpoint()
heeler.corruption("checksums differ", node="n0", gpu=3)
"""


def test_a_copy_of_the_file_reports_a_whole_run_with_no_package_installed(tmp_path):
    (tmp_path / "heeler.toml").write_text('[correlation]\nsettle = "1s"\n')
    with Service() as service:
        environment = {"HEELER_URL": service.url, "SLURM_JOB_ID": "7"}
        command = [sys.executable, "-I", "-S", "-c", LOOP + "heeler.close(60)", reporter.__file__]
        subprocess.run(command, env=environment, check=True, timeout=90)

        def causes():
            incidents = service.http.get("/v1/incidents").json()["incidents"]
            return {(i["cause"]["kind"], i["cause"]["component"]["node"]) for i in incidents}

        assert until(lambda: len(causes()) == 2 and causes()) == {
            ("straggler", "n2"),
            ("silent_corruption", "n0"),
        }


def test_no_call_waits_or_raises_when_the_service_hangs_or_a_value_is_bad():
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        heeler = Reporter(f"http://127.0.0.1:{deaf.getsockname()[1]}", "7")
        heeler.step(1, float("nan"))
        heeler.step(2, object())
        assert heeler.dropped == 2
        for step in range(1500):
            heeler.step(step, 1.0)
        assert heeler.dropped > 400
        heeler.close(0)
