"""Count the torch operations in a training step, which limit throughput on a GPU.

It counts on a CPU whatever torch's dispatcher runs, apart from views, which compute nothing.
"""

import argparse
import tempfile
from contextlib import nullcontext
from typing import Any
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from cluster.spec.extreme_configs import largest_configs
from cluster.spec.plan import make_plan
from cluster.spec.spec import load_spec
from qa_models import devices
from qa_models.data.files.base_models import import_transformers
from search_spaces.overrides import read_overrides
from search_spaces.yaml_io import load, presets
from tests.support.encoders import save_encoder, stand_in
from trainables.state.config import TrialConfig
from trainables.training.trainer import Trainer

# No count depends on the size of a tensor, so the data, the batches and the encoder are small.
_SMALL = {"data": {"train": "synthetic:train:200"}, "train.examples": 10**6, "train.batch_size": 2}
_STEPS = 20  # stochastic depth makes steps differ


class Counter(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(
        self, operation: Any, types: Any, arguments: Any = (), options: Any = None
    ) -> Any:
        self.count += not operation.is_view
        return operation(*arguments, **(options or {}))


def operations_a_step(config: TrialConfig, data: Any, half: bool, steps: int = _STEPS) -> float:
    # A CPU takes a GRU apart into its time steps. An LSTM is one call there, as both are on a GPU.
    flat = config.flat() | ({"model.cell": "lstm"} if "model.cell" in config.flat() else {})
    with (
        patch.object(devices, "half_type", lambda *_: torch.bfloat16 if half else None),
        patch("trainables.training.train_step.cpu_kernels", nullcontext),  # as on a GPU
    ):
        trainer = Trainer(TrialConfig.from_flat(flat), data, gpu=False)
        trainer.advance(0)
        with Counter() as counter:
            for _ in range(steps):
                trainer.advance(0)
    return counter.count / steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("presets", nargs="*", default=presets())
    print("| Preset | Reader | In float32 | With autocast's casts |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        import_transformers().logging.disable_progress_bar()
        encoders = {n: save_encoder(f"{folder}/{n}", blocks=n) for n in (6, 12)}
        for preset in parser.parse_args().presets:
            encoder = stand_in(
                preset, encoders[12 if "roberta" in str(load(preset).plain()) else 6]
            )
            plan = make_plan(load_spec(preset, [*read_overrides(_SMALL), *encoder]))
            for config in largest_configs(plan):
                full = f"{operations_a_step(config, plan.data, False):,.0f}"
                # Many CPUs have no bfloat16 LSTM.
                casts = not hasattr(config.model, "cell")
                half = f"{operations_a_step(config, plan.data, True):,.0f}" if casts else ""
                print(f"| `{preset}` | `{config.model.name}` | {full} | {half} |", flush=True)


if __name__ == "__main__":
    main()
