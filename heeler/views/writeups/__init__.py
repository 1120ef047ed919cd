"""Reviews and reports, in words. None of the wording is a contract."""

from heeler.views.fleet_report import FleetReport
from heeler.views.render.document import ReportDocument
from heeler.views.review import Review
from heeler.views.shadow import Shadow
from heeler.views.tenant_report import TenantReport
from heeler.views.writeups import incident, month, shadow

Subject = Review | FleetReport | TenantReport | Shadow


def write_up(subject: Subject) -> ReportDocument:
    match subject:
        case Review():
            return incident.paper(subject)
        case FleetReport():
            return month.for_the_cfo(subject)
        case TenantReport():
            return month.for_a_tenant(subject)
        case Shadow():
            return shadow.paper(subject)
