import re

import pytest
import torch

from benchmarks.gpu.__main__ import main
from benchmarks.operations import operations_a_step
from cluster.spec.spec import load_spec


@pytest.mark.slow
def test_the_proof_of_the_gpu_path_runs_in_small(capsys):
    assert main(["--small"]) == 0
    printed = capsys.readouterr().out
    assert len(re.findall(r" s  ok  ", printed)) >= 14
    assert re.search(r"pretrained's pace: with 1, 2 trials, \d.* the trainer's \d", printed)
    if not torch.cuda.is_available():
        assert set(re.findall(r"not run  .*: (.*)", printed)) == {"it needs a GPU"}


def test_the_largest_preset_keeps_its_few_operations(data):
    small = {"model.hidden_size": 8, "train.batch_size": 1, "model.survival": 1}
    config = load_spec("qanet-paper", small).single()
    assert 1500 < operations_a_step(config, data, half=False, steps=1) < 2150
