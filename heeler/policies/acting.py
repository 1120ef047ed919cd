"""Whether a policy lets any plan run."""

from heeler.policies.policy import Policy


def acts(policy: Policy) -> bool:
    """True if the default mode, or the mode of any rule, is not `observe`."""
    return policy.mode != "observe" or any(rule.mode != "observe" for rule in policy.modes)
