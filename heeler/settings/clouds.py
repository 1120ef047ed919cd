"""Where each cloud's API is, and who Heeler is there. No SDK is left to look for either by itself."""

from datetime import timedelta
from pathlib import Path
from typing import Literal, Self

from pydantic import model_validator

from heeler.errors import BadInput
from heeler.events.duration import Period
from heeler.events.record import Name
from heeler.settings.section import Section
from heeler.settings.servers import Secret, Url


class CloudAccess(Section):
    url: Url | None = None  # the API's address; by default, the SDK's own for the cloud or the region
    timeout: Period = timedelta(seconds=30)  # for each request


class AwsAccess(CloudAccess):
    region: Name  # the nodes' region
    # The metadata service that gives the instance's role. With none, the SDK's other sources count.
    metadata_url: Url | None = None
    # `stop_start` keeps the node's name and loses its local disks. `auto_scaling` has its group replace it.
    method: Literal["stop_start", "auto_scaling"] = "stop_start"


class GcpAccess(CloudAccess):
    credentials_file: Path | None = None  # a service account's key, or a workload identity's configuration
    token: Secret | None = None  # or an access token that something else keeps fresh

    @model_validator(mode="after")
    def _has_credentials(self) -> Self:
        if (self.credentials_file is None) == (self.token is None):
            raise BadInput("give a credentials_file or a token, and not both")
        return self


class AzureAccess(CloudAccess):
    ca_file: Path | None = None  # the authority of the API's certificate; by default, the SDK's list
    tenant_id: Name | None = None  # of a service principal
    client_id: Name | None = None  # of the same
    client_secret: Secret | None = None  # of the same
    token: Secret | None = None  # or an access token that something else keeps fresh
    report: bool = True  # whether to report the host; the subscription must be enrolled in Impact Reporting

    @model_validator(mode="after")
    def _has_credentials(self) -> Self:
        if bool(self.tenant_id and self.client_id and self.client_secret) == bool(self.token):
            raise BadInput("give tenant_id, client_id and client_secret, or a token")
        return self


class OracleAccess(CloudAccess):
    config_file: Path = Path("~/.oci/config")  # the SDK's own file, which names the region and an API key
    profile: Name = "DEFAULT"  # in that file
