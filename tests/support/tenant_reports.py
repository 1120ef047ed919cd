"""Reports as a tenant's token sends them."""

import json

from tests.support.log_builder import HOUR, LogBuilder, at, read


class Sent(LogBuilder):
    """Reports that came with a tenant's token."""

    def __init__(self, tenant, *reports):
        self.tenant, self.reports = tenant, reports

    def readings(self):
        yield read("".join(json.dumps(report) + "\n" for report in self.reports), tenant=self.tenant)


def report(type, job, when=0, **fields):
    return {"type": type, "job": job, "time": at(when).isoformat(), **fields}


def job(id, account, nodes, **more):
    started = at(-2 * HOUR).timestamp()
    return {
        "job_id": id,
        "account": account,
        "nodes": nodes,
        "job_state": "RUNNING",
        "start_time": started,
    } | more
