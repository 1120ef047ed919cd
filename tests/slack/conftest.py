import logging
import tomllib
from contextlib import contextmanager

import pytest

from heeler.connectors.slack.app import Slack
from heeler.connectors.slack.settings import SlackSettings
from tests.slack.workspace import SECRETS, TICKET, workspace
from tests.support.fake_notifier_port import in_background


@pytest.fixture
def slack(request):
    with workspace(getattr(request, "param", "socket")) as made:
        yield made


@pytest.fixture
def notifier(slack):
    def build(**changes):
        table = tomllib.loads(slack.settings())["slack"] | changes
        return Slack(SlackSettings.model_validate(table), pace=0.02)

    return build


@pytest.fixture
def running(notifier, caplog):
    """Whatever a test puts it through, it logs no secret and no bug."""
    caplog.set_level(logging.DEBUG, "heeler")
    caplog.set_level(logging.DEBUG, "slack_sdk")

    @contextmanager
    def run(desk, **changes):
        with in_background(notifier(**changes).run(desk)):
            yield desk
        assert [word for word in (*SECRETS.values(), TICKET, "bug") if word in caplog.text] == []

    return run
