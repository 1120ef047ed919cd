"""AWS: report the instance, and then stop and start it, or have its Auto Scaling group replace it."""

from functools import partial

from heeler.clients import cloud_sdks
from heeler.connectors.clouds.replacer import MARK, Change, evidence, is_announced
from heeler.connectors.connector import Report
from heeler.errors import HeelerError
from heeler.events.effects import Task
from heeler.settings.clouds import AwsAccess


class Aws:
    name = "AWS"

    def __init__(self, settings: AwsAccess) -> None:
        self._ec2 = cloud_sdks.aws(settings, "ec2")
        self._groups = cloud_sdks.aws(settings, "autoscaling") if settings.method == "auto_scaling" else None

    def has(self, instance: str) -> bool:
        return instance.startswith("i-")

    def check(self) -> str:
        self._ec2.describe_instances(MaxResults=5)
        return "it can list instances"

    def next_step(self, task: Task, instance: str) -> Change | Report | None:
        (found,) = self._ec2.describe_instances(InstanceIds=[instance])["Reservations"][0]["Instances"]
        tags, state = {tag["Key"]: tag["Value"] for tag in found.get("Tags", ())}, found["State"]["Name"]
        marked, _, stage = tags.get(MARK, "").partition(" ")
        if state in ("shutting-down", "terminated"):
            return Report("given_back", f"{instance} has been terminated")
        if marked != task.id:
            return partial(self._report, task, instance)
        if self._groups:
            return (
                Report("given_back", f"{instance} is marked unhealthy")
                if stage == "unhealthy"
                else partial(self._mark_unhealthy, task, instance)
            )
        steps: dict[tuple[str, str], Change | Report] = {
            ("reported", "running"): partial(self._ec2.stop_instances, InstanceIds=[instance]),
            ("reported", "stopped"): partial(self._mark, task, instance, "stopped"),
            ("stopped", "stopped"): partial(self._ec2.start_instances, InstanceIds=[instance]),
            ("stopped", "running"): Report(
                "done", f"{instance} was stopped and started{self._unreported(tags)}"
            ),
        }
        return steps.get((stage, state))

    def _report(self, task: Task, instance: str) -> None:
        """A report that is not taken must not keep a bad host."""
        try:
            with cloud_sdks.explained(self.name):
                if not is_announced(task):
                    self._ec2.report_instance_status(
                        Instances=[instance],
                        Status="impaired",
                        ReasonCodes=["other"],
                        Description=evidence(task),
                    )
        except HeelerError as error:
            self._ec2.create_tags(
                Resources=[instance],
                Tags=[{"Key": f"{MARK}-unreported", "Value": f"{task.id} {error}"[:255]}],
            )
        self._mark(task, instance, "reported")

    def _unreported(self, tags: dict[str, str]) -> str:
        id, _, error = tags.get(f"{MARK}-unreported", "").partition(" ")
        return f"; the report was not taken: {error}" if id and tags[MARK].startswith(id) else ""

    def _mark_unhealthy(self, task: Task, instance: str) -> None:
        assert self._groups
        self._groups.set_instance_health(
            InstanceId=instance, HealthStatus="Unhealthy", ShouldRespectGracePeriod=False
        )
        self._mark(task, instance, "unhealthy")

    def _mark(self, task: Task, instance: str, stage: str) -> None:
        self._ec2.create_tags(Resources=[instance], Tags=[{"Key": MARK, "Value": f"{task.id} {stage}"}])
