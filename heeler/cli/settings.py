"""heeler.toml: where the service runs and how input is read, beside the policy."""

import tomllib
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, Field, StringConstraints

from heeler.connectors.settings import ActSettings, AlertmanagerSettings
from heeler.connectors.slack.settings import SlackSettings
from heeler.console.settings import ServiceSettings
from heeler.console.tokens import StaffBearer, Tenant
from heeler.errors import HeelerError, explain
from heeler.events.record import MAX_INNER_BYTES
from heeler.policies.policy import Policy, load_policy
from heeler.settings.limits import MIB, Limits
from heeler.settings.section import Section
from heeler.settings.servers import Secret, Url
from heeler.sources.collectors.settings import CollectSettings
from heeler.sources.reading import Context
from heeler.streams.kafka.settings import KafkaSettings

DEFAULT_FILE = Path("heeler.toml")
_MOST_PROBLEMS = 10
_MOST_BYTES = 16 * MIB


_LOCAL = "local"


def _known_zone(name: str) -> str:
    if name == _LOCAL:
        return name
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f'{name!r:.60} is not a time zone such as "Europe/Oslo"') from None
    return name


class ClientSettings(Section):
    """How the commands and the collector reach a service."""

    url: Url | None = None  # the service's URL, or `--url`; by default, `service.listen`
    token: Secret | None = None  # the token to send; `$HEELER_TOKEN` wins
    ca_file: Path | None = None  # the authority of the service's certificate; by default, the system's


class Site(Section):
    """The settings that are not policy, and so never enter the inbox."""

    version: Literal[1] = 1  # the format of this file
    # Names one scheduler's nodes; a data directory keeps the name that it was made with.
    cluster: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$")] = "default"
    # The zone of times that give none; `local` is the machine's own.
    timezone: Annotated[str, AfterValidator(_known_zone)] = _LOCAL
    service: ServiceSettings = Field(default_factory=ServiceSettings)
    client: ClientSettings = Field(default_factory=ClientSettings)
    kafka: KafkaSettings = Field(default_factory=KafkaSettings)
    collect: CollectSettings = Field(default_factory=CollectSettings)
    act: ActSettings = Field(default_factory=ActSettings)
    slack: SlackSettings | None = None
    alertmanager: AlertmanagerSettings | None = None
    tokens: tuple[StaffBearer, ...] = ()
    tenants: tuple[Tenant, ...] = ()
    limits: Limits = Field(default_factory=Limits)

    @property
    def zone(self) -> tzinfo | None:
        """None for this machine's."""
        return None if self.timezone == _LOCAL else ZoneInfo(self.timezone)

    def address(self, listen: str | None = None) -> tuple[str, int]:
        """Where to listen, if it is safe to. `listen` comes from the command line."""
        return self.service.address(listen, has_tokens=bool(self.tokens))


@dataclass(frozen=True)
class Settings:
    site: Site
    policy: Policy
    names_mode: bool = False
    file: Path | None = None  # where they were read from

    def context(self, node: str | None = None) -> Context:
        """How input is read under these settings. `node` is for input that names none."""
        site, catalogue = self.site, self.policy.catalogue
        return Context(
            datetime.now(UTC), site.zone, site.limits, fallback_node=node, catalogue=lambda: catalogue
        )


def load(path: Path | None, mode: str | None = None) -> Settings:
    """Read the settings. `mode` comes from the command line, and wins over the file's."""
    file = path or (DEFAULT_FILE if DEFAULT_FILE.exists() else None)
    table = _read(file) if file else {}
    site_table = {key: table.pop(key) for key in Site.model_fields if key in table}
    try:
        site, policy = Site.model_validate(site_table), load_policy(table)
    except ValueError as error:
        raise HeelerError(f"{file}: {explain(error, _MOST_PROBLEMS)}") from None
    if table and (size := len(policy.model_dump_json(exclude_none=True).encode())) > MAX_INNER_BYTES:
        raise HeelerError(f"{file}: the policy takes {size:,} bytes, and the limit is {MAX_INNER_BYTES:,}")
    policy = policy.model_copy(update={"mode": mode}) if mode else policy
    return Settings(site, policy, "mode" in table, file)


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
        if len(content) > _MOST_BYTES:
            raise HeelerError(f"{path} is over {_MOST_BYTES:,} bytes, which no configuration needs")
        return tomllib.loads(content.decode("utf-8-sig"))
    except OSError as error:
        raise HeelerError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise HeelerError(f"{path} is not UTF-8 text") from None
    except (ValueError, RecursionError) as error:
        raise HeelerError(f"{path} is not valid TOML: {error}") from None
