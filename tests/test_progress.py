import threading
import time

import pytest

from bayesacq import progress as module
from bayesacq.progress import progress, tracked


@pytest.fixture
def terminal(monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(module, "DELAY", 0.01)
    return capsys


def wait_for(text, terminal):
    seen = ""
    for _ in range(1000):
        if text in (seen := seen + terminal.readouterr().err):
            return seen
        time.sleep(0.01)
    raise AssertionError(f"{text!r} was never shown")


def test_long_work_shows_its_nested_bars(terminal):
    with progress("Ranking"):
        [seen] = tracked("Scoring", lambda text: wait_for(text, terminal), ["Scoring"])
    assert "Ranking" in seen


def test_quick_work_shows_nothing(terminal, monkeypatch):
    monkeypatch.setattr(module, "DELAY", 60)
    assert tracked("Scoring", abs, [-1, 2]) == [1, 2]
    assert terminal.readouterr().err == ""


def test_a_silenced_bar_silences_those_within(terminal):
    with progress("Buying", show=False):
        tracked("Scoring", time.sleep, [0.1])
    assert terminal.readouterr().err == ""


def test_an_interrupt_takes_the_bar_down(terminal):
    threads = threading.active_count()
    with pytest.raises(KeyboardInterrupt), progress("Ranking"):
        raise KeyboardInterrupt
    assert threading.active_count() <= threads
    with progress("Again"):
        assert "Ranking" not in wait_for("Again", terminal)
