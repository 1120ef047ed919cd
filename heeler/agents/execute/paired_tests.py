"""Test a failed job's nodes in pairs, if nothing names a culprit and the test costs less than it saves."""

from heeler.agents.correlate.diagnosis import Diagnosis
from heeler.agents.decide.budget import Budget
from heeler.agents.execute.step_context import StepContext
from heeler.agents.execute.task_queue import task_id
from heeler.agents.execute.validation import is_free
from heeler.agents.state.rows import Spend
from heeler.agents.state.writers import plan_records
from heeler.events.duration import hours
from heeler.events.effects import Kind
from heeler.topology.jobs import Run
from heeler.wording import named_nodes, usd

_KIND: Kind = "test_pairs"
_ROUNDS = 2
_FEWEST = 4  # nodes; with fewer, no pair passes beside the one that fails
_MOST = 512


def ask(action: str, diagnosis: Diagnosis, context: StepContext) -> None:
    root, policy = diagnosis.root, context.policy
    if not (root.fault.tested_in_pairs and root.runs and root.raw.live) or (
        root.failure and root.failure.hosts
    ):
        return
    run, id = root.runs[0], task_id(_KIND, root.runs[0].id)
    if asked := context.state.tasks.get(id):
        context.task_queue.ensure(
            id, _KIND, action, **asked.task.model_dump(include={"nodes", "job", "reason"})
        )
        if asked.result == "unsupported":
            plan_records.cancel_spending(context.state, asked.task.action, _KIND)
        return
    if context.now - root.raw.last > policy.correlation.follow or len(run.nodes) < 2:
        return
    suspects = _untested(run, context)
    nodes = [*suspects, *_partners(suspects, context)]
    if len(suspects) < 2 or len(nodes) < _FEWEST:
        return
    cost, saving = _price(nodes, len(suspects) / len(run.nodes), run, context)
    if cost < saving and cost <= policy.approval.threshold_usd and not Budget(context).passed_by((), cost):
        reason = (
            f"A test of {named_nodes(nodes)} costs {usd(cost)}. "
            f"Without it, a restart on a bad node is expected to cost {usd(saving)}."
        )
        context.task_queue.ensure(id, _KIND, action, nodes=tuple(nodes), job=run.job.id, reason=reason)
        plan_records.add_spending(
            context.state, _KIND, Spend(time=context.now, action=action, nodes=0, usd=cost)
        )


def _untested(run: Run, context: StepContext) -> list[str]:
    """The run's nodes that are idle, less those that another job's failure has lately had tested."""
    tested = {
        node for one in context.state.tasks.values() if one.task.kind == _KIND for node in one.task.nodes
    }
    machines = (context.fleet.machines[context.fleet.machines.name(node)] for node in run.nodes)
    return [one.name for one in machines if one.name not in tested and is_free(one, context)][:_MOST]


def _partners(suspects: list[str], context: StepContext) -> list[str]:
    """Other idle nodes of their model, where the suspects are too few."""
    if not 1 < len(suspects) < _FEWEST:
        return []
    machines, model = context.fleet.machines, context.fleet.machines[suspects[0]].model
    others = (one for one in machines if one.model == model and not one.spare and one.name not in suspects)
    return sorted(one.name for one in others if is_free(one, context))[: _FEWEST - len(suspects)]


def _price(nodes: list[str], share: float, run: Run, context: StepContext) -> tuple[float, float]:
    """What the test costs, and what it is expected to save. `share` of the job's nodes are tested."""
    fleet, policy, job = context.fleet, context.policy, run.job
    defaults, rate = policy.jobs, policy.prices.of(fleet.machines[nodes[0]].model)
    gpus = sum(fleet.gpus(node, defaults.gpus_per_node) for node in nodes)
    restart = defaults.restart if job.hints.restart is None else job.hints.restart
    lost = defaults.notice_crash + restart + (job.hints.checkpoint_every or defaults.checkpoint_every) / 2
    crash = rate * fleet.run_gpus(run, defaults.gpus_per_node) * hours(lost)
    return rate * gpus * _ROUNDS * hours(policy.paired_tests.takes), share * policy.paired_tests.finds * crash
