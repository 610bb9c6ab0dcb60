"""The end of optimism, and the rates on the ball. It prints the tables and redraws the figures."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import jaxbandits as jb

HERE = Path(__file__).parent
EPSILONS, HORIZON, NOISE = [0.1, 0.03, 0.01, 0.003], 10**7, 0.1**0.5


def arms_for(epsilon):
    return [[1, 0], [0, 1], [1 - epsilon, 2 * epsilon]]


def end_of_optimism():
    envs = jb.grid(lambda e: jb.StochasticLinear(arms_for(e), [1, 0], NOISE), e=EPSILONS)
    policies = {"OFUL": jb.OFUL(delta=1 / HORIZON), "LinTS": jb.LinTS(None), "LinIDS": jb.LinIDS()}
    rounds = np.geomspace(100, HORIZON, 26).round().astype(int).tolist()
    result = jb.simulate(envs, policies, horizon=HORIZON, runs=64, record=rounds)
    figure, axes = plt.subplots(1, 4, figsize=(14, 4.5), sharey=True, layout="constrained")
    for ax, epsilon in zip(axes, EPSILONS, strict=True):
        floor = jb.asymptotic_constant(arms_for(epsilon), [1, 0], NOISE) * np.log(rounds)
        regret = result.regret.sel(e=epsilon)
        cells = []
        for name, colour in zip(policies, ["#0072B2", "#D55E00", "#009E73"], strict=True):
            runs = regret.sel(policy=name).values
            mean, sem = runs.mean(axis=0), runs.std(axis=0, ddof=1) / len(runs) ** 0.5
            ax.plot(rounds, mean, c=colour, label=name)
            ax.fill_between(rounds, mean - 2 * sem, mean + 2 * sem, color=colour, alpha=0.2, lw=0)
            slope = (mean[-1] - mean[-6]) / np.log(10)  # over the last decade
            cells.append(f"{mean[-1]:,.0f} ± {sem[-1]:.0f} ({slope:,.1f})")
        ax.plot(rounds, floor, "k--", label="c log t")
        ax.set(xscale="log", yscale="log", xlabel="round", title=f"ε = {epsilon}")
        print(f"| {epsilon} | {' | '.join(cells)} | {floor[-1]:.1f} |")
    axes[0].set_ylabel("mean regret, with two standard errors")
    axes[0].legend()
    figure.savefig(HERE / "optimism.png", dpi=100)


def ball():
    env = jb.Adversarial(jb.Ball(2), jb.UniformCosts([0.2, -1], [1, -0.6]), "bandit")
    policies = {"BallMirrorDescent": jb.BallMirrorDescent(), "BlockReduction": jb.BlockReduction()}
    horizons = [10**4, 10**5, 10**6, 10**7]
    result = jb.simulate(env, policies, horizon=horizons, runs=64, record=1)
    print(jb.fit_exponent(result, tails="light"), result.table(), sep="\n")
    result.plot_against("horizon").figure.savefig(HERE / "ball.png", dpi=100)


if __name__ == "__main__":
    end_of_optimism()
    ball()
