from pathlib import Path

import pytest

from tests.conftest import QUICK


@pytest.fixture(autouse=True)
def _embedded_unless_asked(_in_an_empty_folder):
    Path("heeler.toml").write_text(QUICK)
