"""The options of a retraining, and the flags that give them."""

from dataclasses import dataclass

from cluster.run.time_budget import FinalTraining
from qa_models.errors import InputError
from search_spaces.overrides import Overrides, read_overrides
from trainables.state.config import LENGTHS


@dataclass(frozen=True)
class Options:
    """The flags of `qatune retrain`."""

    top: int
    seeds: int | None
    trial: int | None
    baseline: bool
    refit: bool
    final: FinalTraining | None = None  # under a time budget
    sets: tuple[str, ...] = ()  # as `--set` takes them

    @property
    def repeated(self) -> list[str]:
        """The flags that a further retraining needs to build on this one."""
        trial = [] if self.trial is None else [f"--trial={self.trial}"]
        return trial + ["--no-refit"] * (not self.refit) + [f"--set={each}" for each in self.sets]

    def flags(self) -> list[str]:
        counts = {"top": self.top, "seeds": self.seeds, "trial": self.trial}
        switches = {"baseline": self.baseline, "refit": self.refit}
        flags = [f"--{name}={value}" for name, value in counts.items() if value is not None]
        return flags + [f"--no-{name}" for name, is_on in switches.items() if not is_on]


def refuse_with_time(options: Options, overrides: Overrides) -> None:
    if options.top != 1 or options.seeds is not None:
        raise InputError("--time trains one model, so it takes neither --top nor --seeds.")
    for key, node in read_overrides(overrides):
        if key.partition(".")[0] == "retrain" or key.removeprefix("train.") in LENGTHS:
            raise node.place.error("--time sets the length. Give one of the two.")
