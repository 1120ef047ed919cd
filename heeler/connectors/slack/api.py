"""Slack's Web API, through its SDK. Each failure becomes a sentence that holds no secret."""

import logging
import os
import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from heeler.connectors.slack.settings import SlackSettings
from heeler.errors import HeelerError
from heeler.settings.servers import Secret, is_loopback

# The SDK logs whole exceptions, which can hold a socket's ticket or a proxy's password.
MUTED = logging.Logger("slack_sdk", logging.CRITICAL + 1)

_USUAL_WAIT, _LONGEST_WAIT = 30, 3600  # seconds, after a 429
_HINTS = {
    "not_in_channel": "invite the app to the channel",
    "channel_not_found": "check slack.channel, and invite the app to it",
    "missing_scope": "give the app the scopes in deploy/slack-manifest.json",
    "invalid_auth": "check the token",
    "not_allowed_token_type": "bot_token starts with xoxb-, and app_token with xapp-",
}


class SlackRefused(HeelerError):
    """Slack answered `ok: false`."""

    def __init__(self, code: str) -> None:
        super().__init__(f"Slack said {code}" + (f": {_HINTS[code]}" if code in _HINTS else ""))
        self.code = code


class Throttled(HeelerError):
    def __init__(self, retry_after: str) -> None:
        super().__init__("Slack is limiting the rate, so messages are late")
        usable = retry_after.isascii() and retry_after.isdigit() and len(retry_after) < 10
        self.seconds = min(int(retry_after), _LONGEST_WAIT) if usable else _USUAL_WAIT


class SlackApi:
    def __init__(self, settings: SlackSettings) -> None:
        self.settings = settings

    @cached_property
    def client(self) -> AsyncWebClient:
        """A client with no retries: the SDK's would send a post twice after a dropped connection."""
        settings = self.settings
        client = AsyncWebClient(
            base_url=settings.url,
            timeout=max(1, round(settings.timeout.total_seconds())),
            ssl=settings.tls(),
            logger=MUTED,
            retry_handlers=[],
        )
        if is_loopback(urlsplit(settings.url).hostname):
            client.proxy = None  # one in the environment is meant for the internet
        return client

    async def call(self, method: str, token: Secret | None = None, **arguments: Any) -> AsyncSlackResponse:
        headers = {"Authorization": f"Bearer {(token or self.settings.bot_token).read()}"}
        with self._explained():
            return await self.client.api_call(method, json=arguments, headers=headers)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        url = self.settings.url
        try:
            yield
        except SlackApiError as error:
            raise _failure(url, error.response) from None
        except TimeoutError:
            raise HeelerError(f"{url} did not answer in {self.client.timeout} s") from None
        except ssl.SSLCertVerificationError:
            raise HeelerError(f"the certificate of {url} is not trusted; see slack.ca_file") from None
        except (aiohttp.ClientError, OSError) as error:
            number = getattr(error, "errno", None) or 0
            known = number > 0 and not isinstance(error, ssl.SSLError)
            reason = os.strerror(number) if known else type(error).__name__
            raise HeelerError(f"cannot reach {url}: {reason}") from None
        except (AttributeError, ValueError):  # how the SDK meets a body that is not a JSON object
            raise HeelerError(f"{url} did not answer as Slack would") from None


def header(response: AsyncSlackResponse, name: str) -> str | None:
    return next((str(text) for key, text in response.headers.items() if key.lower() == name), None)


def _failure(url: str, response: Any) -> HeelerError:
    """The body is not quoted, since a server may echo what it was sent."""
    status, data = getattr(response, "status_code", None), getattr(response, "data", None)
    code = data.get("error") if isinstance(data, Mapping) else None
    if status == 429 or code == "ratelimited":
        return Throttled(header(response, "retry-after") or "")
    if isinstance(code, str) and code.isidentifier():
        return SlackRefused(code[:60])
    return HeelerError(f"{url} answered {status or response.status}, and not as Slack would")
