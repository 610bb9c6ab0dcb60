"""The three interfaces, `ActionSet`, `Environment` and `Policy`, and what passes between them.

All are immutable pytrees whose numbers are leaves, and all methods are pure functions written for
one run. They deal in rewards (a cost is a reward negated), and rounds count from 1.
"""

from jaxbandits.core.action import Action as Action
from jaxbandits.core.action_set import ActionSet as ActionSet
from jaxbandits.core.arrays import Sum as Sum
from jaxbandits.core.checks import Condition as Condition
from jaxbandits.core.checks import Conditions as Conditions
from jaxbandits.core.environment import Environment as Environment
from jaxbandits.core.policy import Clairvoyant as Clairvoyant
from jaxbandits.core.policy import Holding as Holding
from jaxbandits.core.policy import Identifying as Identifying
from jaxbandits.core.policy import Informed as Informed
from jaxbandits.core.policy import Policy as Policy
from jaxbandits.core.problem import FEEDBACK_KINDS as FEEDBACK_KINDS
from jaxbandits.core.problem import Dynamics as Dynamics
from jaxbandits.core.problem import Feedback as Feedback
from jaxbandits.core.problem import FeedbackKind as FeedbackKind
from jaxbandits.core.problem import Problem as Problem
from jaxbandits.core.ridge import Ridge as Ridge
