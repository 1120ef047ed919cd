"""Install a site's own connector, as pip would."""

from pathlib import Path

STAND_IN = "stand = stand_in:StandIn", Path(__file__).with_name("stand_in.py").read_text()


def install(entry_point, source):
    """In the working directory, for a process that has it on its path."""
    module = entry_point.split()[-1].partition(":")[0]
    Path(f"{module}.py").write_text(source)
    (info := Path(f"{module}-1.dist-info")).mkdir()
    (info / "METADATA").write_text(f"Name: {module}\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[heeler.connectors]\n{entry_point}\n")


def effects():
    """What the stand-in has done, in order, each as a kind and a node."""
    return Path("effects").read_text().splitlines() if Path("effects").exists() else []
