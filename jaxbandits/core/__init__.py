"""The three interfaces, `ActionSet`, `Environment` and `Policy`, and what passes between them.

All are immutable pytrees whose numbers are leaves, and all methods are pure functions written for
one run. Everything here speaks rewards, and rounds count from 1.
"""

from jaxbandits.core.action import Action
from jaxbandits.core.action_set import ActionSet
from jaxbandits.core.environment import Environment
from jaxbandits.core.policy import Clairvoyant, Holding, Informed, Policy
from jaxbandits.core.problem import FEEDBACK_KINDS, Dynamics, Feedback, FeedbackKind, Problem

__all__ = [
    "FEEDBACK_KINDS",
    "Action",
    "ActionSet",
    "Clairvoyant",
    "Dynamics",
    "Environment",
    "Feedback",
    "FeedbackKind",
    "Holding",
    "Informed",
    "Policy",
    "Problem",
]
