"""Jobs and inputs to price, and ways to read the prices."""

from heeler.policies.policy import load_policy
from heeler.policies.pricing.costs import price
from heeler.policies.pricing.inputs import PricingInputs, Work
from heeler.policies.pricing.options import options

POLICY = load_policy()
LARGE = Work(
    gpus=1024, left=48, restart=0.25, interval=1, unsaved=0.5, until_checkpoint=0.5
)  # $3,072 an hour
STOPPED, SMALL = LARGE._replace(stopped=True), LARGE._replace(gpus=8)


def inputs(work=LARGE, **changes):
    return PricingInputs("risk", "watch", nodes=1, gpus=8, work=(work,), spared=True)._replace(**changes)


def scheduler(of, when, remedy="diagnose"):
    return round(price(of, when, remedy, POLICY).scheduler)


def total(of, when, remedy, **settings):
    cost = price(of, when, remedy, load_policy(settings))
    return round(cost.scheduler + cost.cfo + cost.operator)


def chosen(of, **settings):
    best = options(of, load_policy(settings))[0]
    return best.when, best.remedy
