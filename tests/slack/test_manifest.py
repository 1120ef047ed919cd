import json
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
# From Slack's reference. The socket is opened with an app-level token, which a manifest does not describe.
SCOPES = {
    "auth.test": None,
    "apps.connections.open": None,
    "chat.postMessage": "chat:write",
    "chat.postEphemeral": "chat:write",
    "chat.update": "chat:write",
}


def test_the_manifest_grants_what_the_code_calls_and_no_more():
    manifest = json.loads((ROOT / "deploy/slack-manifest.json").read_text())
    source = "".join(path.read_text() for path in (ROOT / "heeler/connectors/slack").glob("*.py"))
    called = set(re.findall(r'\.call[(,]\s*"([\w.]+)"', source))
    assert called == SCOPES.keys()
    assert manifest["oauth_config"]["scopes"] == {"bot": sorted({SCOPES[one] for one in called} - {None})}
    settings = manifest["settings"]
    assert (settings["interactivity"], settings["socket_mode_enabled"]) == ({"is_enabled": True}, True)
    assert not settings["token_rotation_enabled"]  # Heeler does not refresh a token
    assert all((ROOT / path).exists() for path in re.findall(r"deploy/[\w.-]+", source))
