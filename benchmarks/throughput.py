"""Training throughput against a textbook loop, on one core or the GPU. It needs no Ray."""

import time
from collections.abc import Callable
from itertools import islice

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import linear
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.support.processes import alone
from benchmarks.support.squad import squad_parser
from benchmarks.support.textbook import textbook_reader, textbook_steps
from qa_models import devices
from qa_models.dataset.config import DataConfig
from qa_models.dataset.prepared import prepare
from qa_models.layers.cpu_kernels import cpu_kernels
from trainables.state.config import TrialConfig
from trainables.training.train_step import initial_reader
from trainables.training.trainer import Trainer

# The largest sizes in the preset squad-cpu.
MODELS = {
    "bidaf": {"model.hidden_size": 48},
    "qanet": {"model.hidden_size": 48, "model.heads": 4, "model.blocks": 2, "model.passes": 1},
}
# qatune sorts 50 batches at a time by length, so only a multiple of 50 is a fair sample of lengths.
# The first 50 are untimed on both sides: kernels are planned for each new shape.
_UNTIMED_STEPS, _COUNTED_STEPS = 50, 10


def seconds_of(work: Callable[[], object]) -> float:
    wait = torch.cuda.synchronize if torch.cuda.is_available() else lambda: None
    wait()
    began = time.perf_counter()
    work()
    wait()
    return time.perf_counter() - began


def textbook_pace(config: TrialConfig, source: DataConfig, steps: int) -> float:
    torch.set_num_threads(1)
    data = prepare(source)
    reader = textbook_reader(initial_reader(config, data)).to(devices.best_device())
    losses = textbook_steps(reader, config, data.train)
    list(islice(losses, _UNTIMED_STEPS))
    return steps * config.train.batch_size / seconds_of(lambda: list(islice(losses, steps)))


def our_pace(config: TrialConfig, source: DataConfig, steps: int) -> float:
    trainer = Trainer(config, prepare(source))

    def take(count: int) -> None:
        for _ in range(count):
            trainer.advance(0)

    take(_UNTIMED_STEPS)
    return steps * config.train.batch_size / seconds_of(lambda: take(steps))


def operations_an_example(config: TrialConfig, source: DataConfig) -> float:
    """FLOPs per example in matrix products and convolutions. Fused kernels would hide theirs."""
    trainer = Trainer(config, prepare(source), gpu=False)
    torch.backends.mkldnn.enabled = False
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        for _ in range(_COUNTED_STEPS):
            trainer.advance(0)
    # Those few batches may be longer or shorter than most.
    lengths = trainer.data.train.tokens.contexts[:, 1]
    seen = np.concatenate([trainer.order.at(step)[0] for step in range(_COUNTED_STEPS)])
    return counter.get_total_flops() / lengths[seen].sum() * lengths.mean()


def peak_operations() -> tuple[float, float]:
    """The device's FLOP/s in a large matrix product: torch's own, and that of a qatune reader."""
    torch.set_num_threads(1)
    device = devices.best_device()
    size = 8192 if device.type == "cuda" else 1536
    matrix = torch.randn(size, size, device=device, dtype=devices.half_type(device))

    def speed() -> float:
        return 2 * size**3 / min(seconds_of(lambda: linear(matrix, matrix)) for _ in range(5))

    with cpu_kernels(device):
        ours = speed()
    return speed(), ours


def main() -> None:
    parser = squad_parser(__doc__)
    parser.add_argument("--steps", type=int, default=100)
    arguments = parser.parse_args()
    source = DataConfig(train=arguments.train, vectors=arguments.vectors)
    peaks = alone(peak_operations)
    print(
        f"{devices.device_name(devices.best_device())}: a peak of {peaks[0] / 1e9:,.0f} GFLOP/s in "
        f"torch's matrix product, and {peaks[1] / 1e9:,.0f} in qatune's."
    )
    for name, settings in MODELS.items():
        config = TrialConfig.from_flat({"model.name": name} | settings)
        theirs, ours = (
            alone(f, config, source, arguments.steps) for f in (textbook_pace, our_pace)
        )
        flops = ours * alone(operations_an_example, config, source)
        print(
            f"{name}: {ours:.0f} examples a second against {theirs:.0f}, {ours / theirs:.1f} times "
            f"as many, at {flops / peaks[0]:.0%} and {flops / peaks[1]:.0%} of those peaks."
        )


if __name__ == "__main__":
    main()
