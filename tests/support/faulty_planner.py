"""A planner that fails in a data worker."""

import os
import signal
import threading


class FaultyPlanner:
    """Wraps a `PairPlanner`. On the plan that contains `position`, `fault` is "stall", "kill" or "raise"."""

    def __init__(self, planner, position, fault):
        self.planner, self.position, self.fault = planner, position, fault

    def plan_pairs(self, positions):
        match self.fault if self.position in positions else None:
            case "stall":
                threading.Event().wait(600)
            case "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            case "raise":
                raise ValueError("error in a plugin")
        return self.planner.plan_pairs(positions)
