"""What a correlation rule may read."""

from dataclasses import dataclass

from heeler.agents.correlate.recoveries import Recoveries
from heeler.agents.state.tick_context import TickContext


@dataclass(frozen=True)
class RuleContext(TickContext):
    recoveries: Recoveries
