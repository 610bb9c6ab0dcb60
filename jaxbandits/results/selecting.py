"""Taking part of a result, with its cases and settings kept in step."""

import xarray as xr

from jaxbandits.core.checks import is_list, one_of
from jaxbandits.theory.case import Case, Record


def selected(
    data: xr.Dataset, settings: Record, cases: list[Case], labels: Record
) -> tuple[xr.Dataset, Record, list[Case]]:
    axes = {str(dim): data[dim].values.tolist() for dim in data["regret"].dims[:-2]}
    if counted := labels.keys() & {"run", "round"}:
        raise ValueError(f"sel chooses cells: for a {counted.pop()}, use result.data.sel")
    wanted = {
        one_of("the axis", n, axes): _listed(n, x, axes.get(n, [])) for n, x in labels.items()
    }
    cases = [x for x in cases if all(x.labels.get(n, xs[0]) in xs for n, xs in wanted.items())]
    if not cases:
        raise ValueError(f"no cell was played with the labels {labels}")
    if "policy" in axes:  # so that each keeps its colour
        settings = {"policies": axes["policy"]} | settings
    for axis in axes:
        played = {case.labels[axis] for case in cases if axis in case.labels}
        if axis in labels and not is_list(labels[axis]):
            data = data.sel({axis: wanted[axis][0]})
        elif played:
            data = data.sel({axis: [x for x in wanted.get(axis, axes[axis]) if x in played]})
        else:
            data = data.isel({axis: 0}, drop=True)
    horizons = sorted({case.horizon for case in cases})
    if "curve_round" in data.dims:
        data = data.sel(round=horizons, curve_round=slice(None, horizons[-1]))
    data = data.sel(round=slice(None, horizons[-1]))
    order = [
        (n, {x: i for i, x in enumerate(data[n].values.tolist())}) for n in axes if n in data.dims
    ]
    order.sort(key=lambda pair: pair[0] != "horizon")  # as `simulate` lists them
    cases.sort(key=lambda case: [places.get(case.labels.get(n), 0) for n, places in order])
    own = [axis for axis in settings["policy_axes"] if axis in data.dims]
    return data, settings | {"policy_axes": own}, cases


def _listed(axis: str, given: object, labels: list) -> list:
    """The labels asked for, as the axis has them."""
    asked = list(given) if is_list(given) else [given]
    if not asked:
        raise ValueError(f"{axis} needs at least one label")
    return list(dict.fromkeys(labels[labels.index(one_of(axis, x, labels))] for x in asked))
