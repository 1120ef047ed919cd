"""The `[act]` table of heeler.toml. It names where each secret is, and holds none."""

from pathlib import Path

from heeler.policies.catalogue import Section


class ActSettings(Section):
    evidence_dir: Path = Path("heeler-evidence")
