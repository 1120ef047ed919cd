"""When a job last made a step, and for how long it may make none before it is taken to be hung."""

from datetime import datetime, timedelta
from statistics import median

from heeler.events.facts import Step
from heeler.events.record import Model, Time
from heeler.policies.policy import Thresholds

_FEWEST_GAPS = 8  # before these, the job may still be loading or compiling
_KEPT_GAPS = 16
_LONGER = 3  # a job may pause for this many times its longest pause so far
_SAME_MOMENT = 0.5  # seconds; steps that come closer together were written at once
_UNWATCHED = timedelta(minutes=2)  # with no word for this long, nothing is known of the time between


class JobProgress(Model):
    started: Time | None = None  # of the run that is followed
    step: int = 0
    stepped: Time | None = None  # by the clock of whatever dated the step
    gaps: tuple[float, ...] = ()  # the latest, in seconds
    longest: float = 0  # of the gaps that were neither announced nor found to be a hang
    total: int = 0  # the most steps that any of its counters runs to
    paused: bool = False
    finished: bool = False  # it has made its last step
    # By the clock of the collector or the reporter that follows the job.
    quiet_since: Time | None = None
    followed: Time | None = None

    def after_step(self, step: Step, time: datetime, was_hung: bool) -> "JobProgress":
        gap = (time - self.stepped).total_seconds() if self.stepped else 0
        news: dict[str, object] = {"paused": False, "quiet_since": None, "step": step.step}
        news |= {"finished": 0 < step.of <= step.step, "total": max(self.total, step.of)}
        if not 0 <= gap < _SAME_MOMENT or self.stepped is None:
            news["stepped"] = time
        if gap >= _SAME_MOMENT and not (self.paused or self.finished or was_hung):
            is_starting = len(self.gaps) < 2
            news |= {
                "gaps": (*self.gaps, gap)[-_KEPT_GAPS:],
                "longest": 0 if is_starting else max(self.longest, gap),
            }
        return self.model_copy(update=news)

    def after_word(self, time: datetime) -> "JobProgress":
        """The job's follower has said that there is no further step."""
        was_watched = self.followed is not None and timedelta() <= time - self.followed <= _UNWATCHED
        if self.quiet_since and self.followed and timedelta() <= time - self.followed < _UNWATCHED / 4:
            return self  # so that it is not stored again at each poll
        since = self.quiet_since if self.quiet_since and was_watched else time
        return self.model_copy(update={"followed": time, "quiet_since": since})

    @property
    def usual(self) -> timedelta:
        return timedelta(seconds=median(self.gaps))

    def patience(self, rules: Thresholds) -> timedelta | None:
        """None while no silence would be a hang."""
        if len(self.gaps) < _FEWEST_GAPS or self.finished:
            return None
        least = rules.longest_pause if self.paused else rules.hang_after
        return max(least, rules.hang_steps * self.usual, timedelta(seconds=_LONGER * self.longest))
