import json
from pathlib import Path

import pytest

from tests.support.log_builder import LogBuilder, at, nodes


@pytest.fixture
def why(heeler):
    def ask(output=None, logs=None, files=None):
        folder = Path("case")
        (folder / "jobs/7").mkdir(parents=True)
        (logs or LogBuilder()).write(folder)
        for name, content in {"out.log": output and output.encode(), **(files or {})}.items():
            if content:
                (folder / "jobs/7" / name).write_bytes(content)
        result = heeler("why", "7", folder, "--json", "--at", at(900).isoformat())
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout) | {"warnings": result.stderr}

    return ask


def gist(answer):
    return answer["outcome"], answer["cause"]["kind"], answer["cause"]["ranks"], answer["cause"]["nodes"]


def on(first, last):
    return LogBuilder().job("7", nodes(first, last))
