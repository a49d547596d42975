"""The recipes' training curves, as one picture."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.study.jobs import recipes
from benchmarks.study.tables import read

_PANELS = {
    "loss": "Training loss",
    "gradient_norm": "Gradient norm",
    "parameter_norm": "Parameter norm",
}
_SMOOTHING = 8  # points


def draw(out: Path, picture: Path) -> None:
    figure = Figure(figsize=(11, 4), layout="constrained")
    panels = dict(zip(_PANELS, figure.subplots(1, 3), strict=True))
    for job in recipes():
        history = read(out, job, "history")
        steps = [point["step"] for point in history]
        for name, axes in panels.items():
            values = [point[name] for point in history]
            smooth = [np.mean(values[max(0, n - _SMOOTHING) : n + 1]) for n in range(len(values))]
            axes.plot(steps, smooth, label=job.label.removeprefix("cs224n-"))
    chance = float(np.mean([point["chance"] for point in history]))
    panels["loss"].axhline(chance, color="black", linestyle=":", label="chance")
    for name, axes in panels.items():
        axes.set(title=_PANELS[name], xlabel="step", yscale="linear" if name == "loss" else "log")
    figure.legend(*panels["loss"].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(picture, dpi=100)
