"""Keep the rows that a new policy drops or renames, so that a fault found under one still counts."""

from heeler.agents.state.store import State
from heeler.agents.state.writers import history_records
from heeler.policies.catalogue import Fault
from heeler.policies.policy import Policy

# What a row says of its fault, and nothing by which it would match a message or name another row.
_MEANING = {"title", "origin", "effect", "remedy", "danger", "crash_chance", "slowdown", "eased_by"}


def retire(before: Policy, after: Policy, state: State) -> None:
    """Keep the catalogue's dropped rows that are still in use.

    `before` has the rows that were retired earlier, and `after` has none.
    """
    held = [
        *state.evidence.values(),
        *(one for row in state.quarantined.values() for one in row.evidence.values()),
    ]
    in_use = {one.finding.fault for one in held}
    for name in before.faults.keys() - after.faults.keys() - state.retired.keys():
        state.retired[name] = Fault(**before.faults[name].model_dump(include=_MEANING))
        in_use.add(name)  # a finding may still be on its way
    for name in [name for name in state.retired if name in after.faults or name not in in_use]:
        del state.retired[name]
    for past_fault in list(state.past_faults.values()):
        if past_fault.fault not in after.faults:
            renamed = after.catalogue.classify(past_fault.kind, past_fault.code, past_fault.text)
            if renamed not in before.faults:
                history_records.save_fault(state, past_fault.model_copy(update={"fault": renamed}))
