"""Write the pause, the silences, the replies to commands, and the notifiers' memos."""

from collections.abc import Container
from datetime import datetime

from heeler.agents.state.store import ONLY, State
from heeler.events.commands import Memo, Pause, Reply, Silence


def pause(state: State, command: Pause) -> None:
    """Pause Heeler, unless it is paused already."""
    if state.pause is None:
        state.pauses[ONLY] = command


def resume(state: State) -> None:
    del state.pauses[ONLY]


def save_reply(state: State, reply: Reply) -> None:
    state.replies[reply.id] = reply


def save_silence(state: State, silence: Silence) -> None:
    state.silences[silence.id] = silence


def save_memo(state: State, memo: Memo) -> None:
    state.memos[f"{memo.incident}/{memo.keeper}"] = memo


def forget(state: State, horizon: datetime, incidents: Container[str | None]) -> None:
    """Drop the replies and silences from before `horizon`, and the memos on all but these incidents."""
    state.replies.drop(lambda _, reply: reply.time < horizon)
    state.silences.drop(lambda _, silence: silence.end < horizon)
    state.memos.drop(lambda _, memo: memo.incident not in incidents)
