from itertools import count

from qatune.io import progress


def test_a_log_gets_a_line_now_and_then_whose_time_left_ignores_a_resumed_part(monkeypatch, capsys):
    monkeypatch.setattr(progress.time, "monotonic", count(0, 10).__next__)
    with progress.Meter() as meter:
        for tenths in range(5, 11):
            meter.update(tenths / 10, "[red]so far")
    assert capsys.readouterr().err.splitlines() == [
        "[50%] [red]so far",
        "[70%, about 30s left] [red]so far",
        "[90%, about 10s left] [red]so far",
        "[100%, about 0s left] [red]so far",
    ]


def test_a_terminal_gets_a_bar(monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    with progress.Meter() as meter:
        meter.update(0.5, "[red]so far", at_once=True, left=90)
    shown = capsys.readouterr().err
    assert "━" in shown
    assert "[50%, about 1m30s left] [red]so far" in shown
