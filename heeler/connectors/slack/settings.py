"""The `[slack]` table of heeler.toml. It names where each secret is, and holds none."""

import re
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from heeler.errors import BadInput
from heeler.events.duration import Period
from heeler.settings.section import Section
from heeler.settings.servers import Secret, Server, Url, is_loopback


def _checked_id(letters: str, text: str) -> str:
    """The text, if it is a Slack id.

    A name can be changed, and then taken by someone else. The text is not repeated: it may be a token.
    """
    if not re.fullmatch(f"[{letters}][A-Z0-9]{{2,30}}", text):
        raise BadInput(f"it must be an id such as {letters[0]}0123456789, and not a name")
    return text


class ListenerSettings(Section):
    host: str = "127.0.0.1"  # where to listen; beyond loopback it needs a certificate
    port: Annotated[int, Field(ge=1, le=65535)] = 8472  # the port
    signing_secret: Secret  # the app's signing secret
    cert_file: Path | None = None  # a TLS certificate
    key_file: Path | None = None  # the certificate's key

    @model_validator(mode="after")
    def _is_private(self) -> Self:
        if not self.cert_file and not is_loopback(self.host):
            raise BadInput("beyond loopback it needs a cert_file")
        return self


class SlackSettings(Server):
    url: Url = "https://slack.com/api"  # Slack's API
    timeout: Period = timedelta(seconds=10)  # for each request
    team: Annotated[str, AfterValidator(partial(_checked_id, "T"))]  # the workspace's id
    channel: Annotated[str, AfterValidator(partial(_checked_id, "CG"))]  # the channel's id
    # The ids of the people who may answer.
    approvers: tuple[Annotated[str, AfterValidator(partial(_checked_id, "UW"))], ...] = ()
    bot_token: Secret  # the `xoxb-` token
    app_token: Secret | None = None  # the `xapp-` token, for Socket Mode
    listener: ListenerSettings | None = None

    @model_validator(mode="after")
    def _hears_answers(self) -> Self:
        if self.app_token and self.listener:
            raise BadInput("clicks come one way: give app_token, for Socket Mode, or [slack.listener]")
        if self.approvers and not (self.app_token or self.listener):
            raise BadInput("approvers need app_token, for Socket Mode, or [slack.listener]")
        return self
