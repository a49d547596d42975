import transformers

from benchmarks.answer_speed import open_sides, race, sample
from tests.support.encoders import save_encoder


def test_the_peer_gives_the_same_answers(tmp_path, capsys):
    save_encoder(tmp_path / "model", "distilbert")
    transformers.set_seed(0)
    with_head = transformers.AutoModelForQuestionAnswering.from_pretrained(tmp_path / "model")
    with_head.save_pretrained(tmp_path / "model")
    sides = open_sides(tmp_path / "model", ["transformers", "torch"], [16], tmp_path)
    race(sides, sample("synthetic:test:20", 5, 1))
    name, *_, other_answers = capsys.readouterr().out.splitlines()[-1].strip("| ").split(" | ")
    assert (name, other_answers) == ("torch, stride 16", "0")
