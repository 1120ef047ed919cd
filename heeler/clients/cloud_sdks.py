"""Clients of the clouds' own SDKs, which are optional extras. None retries: that is up to its caller."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any

from heeler.errors import HeelerError, Unanswered
from heeler.events.record import plain
from heeler.settings.clouds import AwsAccess, AzureAccess, GcpAccess, OracleAccess
from heeler.settings.servers import Secret

_AWS_THROTTLED = ("RequestLimitExceeded", "Throttling")


class Refused(HeelerError):
    """The cloud has answered that it did not do it."""

    def __init__(self, text: str, status: int) -> None:
        super().__init__(text)
        self.status = status


@contextmanager
def explained(cloud: str) -> Iterator[None]:
    """Turn an SDK's error into `Refused`, or into `Unanswered` if the call may have been carried out."""
    try:
        yield
    except HeelerError:
        raise
    except Exception as error:  # each SDK has its own, with no base in common
        status, code = _answer(error)
        said = f"{cloud}: {plain(str(code or type(error).__name__), 100)}{f' ({status})' if status else ''}"
        if code in _AWS_THROTTLED or 400 <= status < 500:
            raise Refused(said, 429 if code in _AWS_THROTTLED else status) from None
        raise Unanswered(said) from None


def _answer(error: Exception) -> tuple[int, object]:
    """Its status and its code. Its message is left out, since that may quote a secret."""
    if isinstance(response := getattr(error, "response", None), dict):
        return response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0), response.get("Error", {}).get(
            "Code"
        )
    given = (getattr(error, name, None) for name in ("status_code", "status", "code"))
    code = getattr(getattr(error, "error", None) or error, "code", None)
    return next((int(one) for one in given if isinstance(one, int)), 0), code if isinstance(
        code, str
    ) else None


def aws(settings: AwsAccess, service: str) -> Any:
    session, seconds = _sdk("botocore.session", "aws").Session(), settings.timeout.total_seconds()
    if settings.metadata_url:
        session.set_config_variable("ec2_metadata_service_endpoint", f"{settings.metadata_url}/")
    else:
        session.get_component("credential_provider").remove("iam-role")
    config = _sdk("botocore.config", "aws").Config(
        connect_timeout=seconds,
        read_timeout=seconds,
        retries={"total_max_attempts": 1},
        defaults_mode="legacy",
    )
    with explained("AWS"):
        return session.create_client(service, settings.region, endpoint_url=settings.url, config=config)


def gcp(settings: GcpAccess, client: str) -> Any:
    with explained("Google Cloud"):
        compute = _sdk("google.cloud.compute_v1", "gcp")
        if settings.token:
            credentials = _sdk("google.oauth2.credentials", "gcp").Credentials(settings.token.read())
        else:
            credentials, _ = _sdk("google.auth", "gcp").load_credentials_from_file(
                str(settings.credentials_file)
            )
        return getattr(compute, client)(
            credentials=credentials, client_options={"api_endpoint": settings.url}
        )


def azure(settings: AzureAccess, subscription: str) -> Any:
    credential: object = settings.token and _GivenToken(settings.token)
    if settings.client_secret:
        principal = _sdk("azure.identity", "azure").ClientSecretCredential
        credential = principal(settings.tenant_id, settings.client_id, settings.client_secret.read())
    return _sdk("azure.mgmt.compute", "azure").ComputeManagementClient(
        credential,
        subscription,
        settings.url,
        retry_total=0,
        connection_timeout=settings.timeout.total_seconds(),
        read_timeout=settings.timeout.total_seconds(),
        connection_verify=str(settings.ca_file) if settings.ca_file else True,
    )


def oracle(settings: OracleAccess) -> tuple[Any, Any]:
    """The SDK, and its client for Compute."""
    oci = _sdk("oci", "oracle")
    try:
        config = oci.config.from_file(str(settings.config_file), settings.profile)
        return oci, oci.core.ComputeClient(
            config,
            service_endpoint=settings.url,
            timeout=settings.timeout.total_seconds(),
            retry_strategy=oci.retry.NoneRetryStrategy(),
            circuit_breaker_strategy=oci.circuit_breaker.NoCircuitBreakerStrategy(),
        )
    except (oci.exceptions.ClientError, OSError) as error:
        raise HeelerError(f"cannot use {settings.config_file}: {type(error).__name__}") from None


class _GivenToken:
    def __init__(self, secret: Secret) -> None:
        self._secret = secret

    def get_token(self, *_: str, **__: object) -> Any:
        return _sdk("azure.core.credentials", "azure").AccessToken(self._secret.read(), int(time.time()))


@cache
def _sdk(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise HeelerError(f"its SDK is not installed: pip install 'heeler[{extra}]'") from None
