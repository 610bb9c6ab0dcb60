"""LinUCB's cost against the dimension, the arms and the runs."""

from matplotlib.figure import Figure
from workloads import linucb_on

from jaxbandits.studies.timing import race

SWEEPS = {
    "dim": [(dim, 32, 256) for dim in (2, 4, 8, 12, 16, 24, 32, 48, 64, 128, 256)],
    "arms": [(8, arms, 256) for arms in (2, 8, 16, 32, 64, 128, 256, 1000, 3000, 10_000)],
    "runs": [(8, 32, runs) for runs in (1, 4, 16, 64, 256, 1000, 10**4, 10**5, 10**6)],
}


def measure(dim, arms, runs):
    """Nanoseconds for one round of one run, and seconds to compile."""
    horizon = int(min(max(1e9 / (dim * (dim + arms) + 200) / runs, 100), 100_000))
    [warm], [first] = race(linucb_on(dim, arms, runs, horizon, record=1), repeats=1)
    print(
        f"dim {dim}, {arms} arms, {runs} runs: {warm * 1e9 / runs / horizon:.0f} ns, {first:.1f} s"
    )
    return warm * 1e9 / runs / horizon, max(first, 0)


def draw(path):
    figure, known = Figure(figsize=(10, 5), layout="constrained"), {}
    axes = figure.subplots(2, 3, sharex="col", sharey="row", height_ratios=[2, 1])
    for column, (name, points) in enumerate(SWEEPS.items()):
        known |= {point: measure(*point) for point in points if point not in known}
        sizes, (costs, firsts) = (
            [p[column] for p in points],
            zip(*map(known.get, points), strict=True),
        )
        axes[0, column].loglog(sizes, costs, "o-", color="#0072B2")
        axes[1, column].semilogx(sizes, firsts, "o-", color="#D55E00")
        axes[1, column].set(xlabel=name)
    for ax in axes.flat:
        ax.grid(alpha=0.25)
    axes[0, 0].set(ylabel="ns for a round of one run")
    axes[1, 0].set(ylabel="compiling (s)", ylim=0)
    figure.suptitle("LinUCB in float64. Unless it varies: dim 8, 32 arms, 256 runs", fontsize=11)
    figure.savefig(path, dpi=100)
