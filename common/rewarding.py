"""How the strategies learn that the job that runs them gives rewards.

The engine sets it in the task that judges a case, as it does `retrying.RETRY`.
"""

from contextvars import ContextVar

FOR_REWARDS: ContextVar[bool] = ContextVar("for_rewards", default=False)
