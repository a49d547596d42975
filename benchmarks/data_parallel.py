"""Examples a second of one training in two processes, against one. It needs two cores or GPUs."""

from statistics import median

import torch

from benchmarks.support.squad import squad_parser
from qa_models.dataset.config import DataConfig
from qa_models.dataset.prepared import prepare
from trainables.state.config import TrialConfig
from trainables.training.data_parallel import stop_workers
from trainables.training.trainer import Trainer

# A step must be long beside the exchange of its gradients.
_CONFIG = {"model.name": "qanet", "model.hidden_size": 128, "model.heads": 4, "model.passes": 1}
_SIDES = {"one process": (1, 1), "one process of two threads": (1, 2), "two processes": (2, 1)}


def main() -> None:
    parser = squad_parser(__doc__)
    parser.add_argument("--rounds", type=int, default=8)
    parser.add_argument("--steps", type=int, default=4, help="of each side in a round")
    arguments = parser.parse_args()
    data = prepare(DataConfig(train=arguments.train, vectors=arguments.vectors))
    config = TrialConfig.from_flat(_CONFIG)
    trainers = {
        name: Trainer(config, data, threads=threads, processes=processes)
        for name, (processes, threads) in _SIDES.items()
    }
    # The sides take turns with the same batches, so that a busy moment hits them alike.
    seconds: dict[str, list[float]] = {name: [] for name in _SIDES}
    for _ in range(arguments.rounds + 1):
        for name, trainer in trainers.items():
            before = trainer.progress.train_seconds
            for _ in range(arguments.steps):
                trainer.advance(0)
            seconds[name].append(trainer.progress.train_seconds - before)
    stop_workers()
    one = torch.tensor(seconds["one process"][1:])  # the first round is untimed
    for name, trainer in trainers.items():
        taken = torch.tensor(seconds[name][1:])
        pace = len(taken) * arguments.steps * config.train.batch_size / taken.sum()
        print(
            f"{name}: {pace:.1f} examples a second, {one.sum() / taken.sum():.2f} times one "
            f"process's (median round {median((one / taken).tolist()):.2f}), "
            f"loss {trainer.history[-1].loss:.4f}"
        )


if __name__ == "__main__":
    main()
