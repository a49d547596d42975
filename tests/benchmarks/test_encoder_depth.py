from argparse import Namespace

from benchmarks.encoder_depth import Training, measure


def test_a_training_is_measured_once_for_each_depth(deep_encoder, tmp_path):
    given = Namespace(encoder=str(deep_encoder), train="synthetic:train:200", seed=0, out=tmp_path)
    whole = measure(given, Training(4, 0, 32))
    assert whole["seconds"] > 0
    assert measure(given, Training(4, 0, 32)) == whole
    assert measure(given, Training(2, 1, 32)) != whole
