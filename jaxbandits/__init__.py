"""A simulation engine for linear bandits. The names below are public, and all else is private."""

import importlib.metadata

from jaxbandits.garbage import collector_paused as _collector_paused

with _collector_paused():
    from jaxbandits.actions.ball import Ball, Ellipsoid
    from jaxbandits.actions.budget import BudgetPolytope
    from jaxbandits.actions.design import optimal_design
    from jaxbandits.actions.finite import FiniteSet
    from jaxbandits.actions.inequalities import Polytope
    from jaxbandits.actions.paths import Paths, dag_towards
    from jaxbandits.actions.polytopes import Hypercube, Simplex, TopM
    from jaxbandits.actions.spanner import barycentric_spanner
    from jaxbandits.core import (
        Action,
        ActionSet,
        Clairvoyant,
        Dynamics,
        Environment,
        Feedback,
        Holding,
        Identifying,
        Informed,
        Policy,
        Problem,
    )
    from jaxbandits.core.checks import Condition
    from jaxbandits.core.problem import CostBounds
    from jaxbandits.core.ridge import Ridge
    from jaxbandits.engine.conformance import check_conformance
    from jaxbandits.engine.play.diagnostics import Step
    from jaxbandits.engine.play.keys import run_key
    from jaxbandits.engine.play.probes import Probe
    from jaxbandits.engine.purity import remember_package as _remember_package
    from jaxbandits.engine.replay import load
    from jaxbandits.engine.rollout import rollout
    from jaxbandits.engine.simulate import simulate
    from jaxbandits.engine.sweep.grid import Grid, Range, grid
    from jaxbandits.environments.adversarial import Adversarial
    from jaxbandits.environments.adversaries import (
        Adversary,
        Alternating,
        BernoulliCosts,
        Congestion,
        CostFunction,
        Crowding,
        RandomSigns,
        Reacting,
        SwitchingCosts,
        UniformCosts,
        Zigzag,
    )
    from jaxbandits.environments.classification import Classification
    from jaxbandits.environments.contexts import FreshArms, SleepingArms
    from jaxbandits.environments.corrupted import Corrupted
    from jaxbandits.environments.delays import RandomDelay
    from jaxbandits.environments.drift import Drift
    from jaxbandits.environments.dynamical import DynamicalLinear
    from jaxbandits.environments.instances import (
        ball_instance,
        composite_system,
        delayed_system,
        hypercube_instance,
        hypercube_system,
        paper_instance,
        random_instance,
        random_system,
        routing_instance,
    )
    from jaxbandits.environments.logistic import Logistic
    from jaxbandits.environments.stochastic import StochasticLinear
    from jaxbandits.fitting.fit import Fit, fit
    from jaxbandits.io.datasets import backbone, digits
    from jaxbandits.io.graphs import read_graph
    from jaxbandits.io.tables import read_table
    from jaxbandits.io.writing import write_table
    from jaxbandits.policies.baselines import BatchedExp3, paper_baselines
    from jaxbandits.policies.cwoful import CWOFUL
    from jaxbandits.policies.dynlinucb import DynLinUCB
    from jaxbandits.policies.ecolog import ECOLog
    from jaxbandits.policies.elimination import PhasedElimination, SupLinUCB
    from jaxbandits.policies.forgetting import DiscountedLinUCB, SlidingWindowLinUCB
    from jaxbandits.policies.glmucb import GLMUCB
    from jaxbandits.policies.gradient import OGD, BallMirrorDescent, ExponentiatedGradient
    from jaxbandits.policies.greedy import EpsilonGreedy, ExploreThenCommit, Greedy
    from jaxbandits.policies.information import LinIDS
    from jaxbandits.policies.leaders import (
        FPL,
        FTL,
        BeTheLeader,
        LazyLeader,
        MultiplicativeFPL,
        PerturbedBeTheLeader,
    )
    from jaxbandits.policies.lingape import LinGapE
    from jaxbandits.policies.linucb import OFUL, LinUCB, RarelySwitchingOFUL
    from jaxbandits.policies.rage import RAGE
    from jaxbandits.policies.reduction import BlockReduction
    from jaxbandits.policies.references import BestFixed, Constant, Uniform
    from jaxbandits.policies.sampling import EnsembleSampling, LinPHE, LinTS
    from jaxbandits.policies.semibandit import CombUCB1, ResamplingFPL
    from jaxbandits.policies.track_and_stop import TrackAndStop
    from jaxbandits.policies.weights import AdaHedge, Exp2, Exp3, Hedge
    from jaxbandits.results.checking import check_bound, check_order, fit_exponent
    from jaxbandits.results.replay import Replay
    from jaxbandits.results.result import Result
    from jaxbandits.results.tuned import Tuned
    from jaxbandits.search.found import WorstCase
    from jaxbandits.search.tail import Tail, tail
    from jaxbandits.search.tune import tune
    from jaxbandits.search.worst_case import worst_case
    from jaxbandits.studies.confidence import plot_confidence
    from jaxbandits.theory.bound import Bound
    from jaxbandits.theory.case import Case
    from jaxbandits.theory.lower_bounds import asymptotic_constant, characteristic_time
    from jaxbandits.theory.theorems import theorem
    from jaxbandits.verdicts.verdict import Verdict, Verdicts

    _remember_package()

__version__ = importlib.metadata.version("jaxbandits")

__all__ = [
    "CWOFUL",
    "FPL",
    "FTL",
    "GLMUCB",
    "OFUL",
    "OGD",
    "RAGE",
    "Action",
    "ActionSet",
    "AdaHedge",
    "Adversarial",
    "Adversary",
    "Alternating",
    "Ball",
    "BallMirrorDescent",
    "BatchedExp3",
    "BeTheLeader",
    "BernoulliCosts",
    "BestFixed",
    "BlockReduction",
    "Bound",
    "BudgetPolytope",
    "Case",
    "Clairvoyant",
    "Classification",
    "CombUCB1",
    "Condition",
    "Congestion",
    "Constant",
    "Corrupted",
    "CostBounds",
    "CostFunction",
    "Crowding",
    "DiscountedLinUCB",
    "Drift",
    "DynLinUCB",
    "DynamicalLinear",
    "Dynamics",
    "ECOLog",
    "Ellipsoid",
    "EnsembleSampling",
    "Environment",
    "EpsilonGreedy",
    "Exp2",
    "Exp3",
    "ExploreThenCommit",
    "ExponentiatedGradient",
    "Feedback",
    "FiniteSet",
    "Fit",
    "FreshArms",
    "Greedy",
    "Grid",
    "Hedge",
    "Holding",
    "Hypercube",
    "Identifying",
    "Informed",
    "LazyLeader",
    "LinGapE",
    "LinIDS",
    "LinPHE",
    "LinTS",
    "LinUCB",
    "Logistic",
    "MultiplicativeFPL",
    "Paths",
    "PerturbedBeTheLeader",
    "PhasedElimination",
    "Policy",
    "Polytope",
    "Probe",
    "Problem",
    "RandomDelay",
    "RandomSigns",
    "Range",
    "RarelySwitchingOFUL",
    "Reacting",
    "Replay",
    "ResamplingFPL",
    "Result",
    "Ridge",
    "Simplex",
    "SleepingArms",
    "SlidingWindowLinUCB",
    "Step",
    "StochasticLinear",
    "SupLinUCB",
    "SwitchingCosts",
    "Tail",
    "TopM",
    "TrackAndStop",
    "Tuned",
    "Uniform",
    "UniformCosts",
    "Verdict",
    "Verdicts",
    "WorstCase",
    "Zigzag",
    "asymptotic_constant",
    "backbone",
    "ball_instance",
    "barycentric_spanner",
    "characteristic_time",
    "check_bound",
    "check_conformance",
    "check_order",
    "composite_system",
    "dag_towards",
    "delayed_system",
    "digits",
    "fit",
    "fit_exponent",
    "grid",
    "hypercube_instance",
    "hypercube_system",
    "load",
    "optimal_design",
    "paper_baselines",
    "paper_instance",
    "plot_confidence",
    "random_instance",
    "random_system",
    "read_graph",
    "read_table",
    "rollout",
    "routing_instance",
    "run_key",
    "simulate",
    "tail",
    "theorem",
    "tune",
    "worst_case",
    "write_table",
]
