"""The connectors that tell people of incidents, as the settings name them."""

from heeler.cli.settings import Site
from heeler.connectors.alertmanager import Pager
from heeler.connectors.notifier import Notifier


def notifiers(site: Site) -> list[Notifier]:
    """The notifiers that the settings name.

    It reads no secret and opens no connection, so an outage cannot keep the service from starting.
    """
    found: list[Notifier] = []
    if site.slack:
        from heeler.connectors.slack.app import Slack  # the SDK is slow to import

        found.append(Slack(site.slack))
    if site.alertmanager:
        found += (Pager(member, site.limits) for member in site.alertmanager.members)
    return found
