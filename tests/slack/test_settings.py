import asyncio
from pathlib import Path

import pytest

from heeler.errors import HeelerError

pytestmark = pytest.mark.slack
DOOR = {"signing_secret": {"file": "signing"}}


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"approvers": ["@ada"]}, "an id such as U0123456789"),
        ({"channel": "#fleet"}, "an id such as C0123456789"),
        ({"bot_token": "xoxb-inline"}, "say where it is"),
        ({"url": "http://slack.example"}, "must be https"),
        ({"app_token": None}, "approvers need app_token"),
        ({"listener": DOOR}, "clicks come one way"),
        ({"app_token": None, "listener": DOOR | {"host": "heeler.example"}}, "needs a cert_file"),
    ],
)
def test_settings_that_are_unsafe_or_cannot_work_are_refused(notifier, changes, problem):
    with pytest.raises(ValueError, match=problem):
        notifier(**changes)


def test_a_check_posts_nothing_and_opens_no_socket(slack, notifier):
    assert "Socket Mode" in asyncio.run(notifier().check())
    assert [method for method, _ in slack.calls] == ["auth.test", "apps.connections.open"]
    assert not slack.sockets


def test_a_check_names_the_wrong_team_token_or_scope(slack, notifier):
    def problem(**changes):
        with pytest.raises(HeelerError) as raised:
            asyncio.run(notifier(**changes).check())
        return str(raised.value)

    Path("other").write_text("xapp-other")
    assert "for the team T0HOME, not T0AWAY" in problem(team="T0AWAY")
    assert "invalid_auth" in problem(app_token={"file": "other"})
    assert "cannot read the secret" in problem(bot_token={"file": "missing"})
    slack.scopes = "commands"
    assert "lacks the scope chat:write" in problem()
