"""Journals in private and read-only places, saved by other programs, or with parts now refused."""

import errno
import json
import os
import pickle

import pytest

import bayesacq as ba
from bayesacq.study import journal
from tests.journalling import assert_same
from tests.tables import study

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX modes")


@pytest.fixture
def run(path):
    run = study(criterion=ba.Random(), path=path)
    run.record("r20", {"y": "yes"})
    run.ask_batch(2)
    return run


def rewrite(path, at, change):
    """Change one record, with a checksum to match."""
    lines = path.read_bytes().splitlines(keepends=True)
    record = {name: item for name, item in json.loads(lines[at]).items() if name != "crc"}
    change(record)
    lines[at] = journal._line(record.pop("line"), record)
    path.write_bytes(b"".join(lines))


@posix
@pytest.mark.parametrize("mode", [0o600, 0o660])
def test_nothing_beside_a_prepared_file_is_more_open_than_it(path, mode, monkeypatch):
    path.touch()
    path.chmod(mode)
    (link := path.with_name("link.jsonl")).symlink_to(path)
    modes, write = set(), journal._write

    def watched(file, line):
        modes.update(other.stat().st_mode & 0o777 for other in path.parent.iterdir())
        write(file, line)

    monkeypatch.setattr(journal, "_write", watched)
    study(path=link).set_budget(3)
    assert modes == {mode} == {path.stat().st_mode & 0o777}
    assert link.is_symlink() and ba.Study.load(path).budget == 3


@posix
def test_a_failed_start_leaves_a_private_file_empty_and_private(path, monkeypatch):
    def failing(file, line):
        file.write(line[:50])
        raise OSError(errno.ENOSPC, "full")

    path.touch(0o600)
    monkeypatch.setattr(journal, "_write", failing)
    with pytest.raises(OSError, match="full"):
        study(path=path)
    assert (path.stat().st_size, path.stat().st_mode & 0o777) == (0, 0o600)


@pytest.mark.parametrize("code", [errno.EACCES, errno.EROFS])
def test_a_read_only_journal_can_be_used_and_refuses_a_change_in_words(
    run, path, code, monkeypatch
):
    def refused(name, **options):
        raise OSError(code, os.strerror(code), name)

    monkeypatch.setattr(journal, "FileLock", refused)
    loaded = ba.Study.load(path)
    assert len(loaded.rank())
    with pytest.raises(OSError, match=r"Nothing was recorded.*read-only.*study\.jsonl'"):
        loaded.set_budget(1)
    assert_same(loaded, run)


@pytest.mark.parametrize(
    "encoding, newline", [("utf-8-sig", "\n"), ("utf-8-sig", "\r\n"), ("utf-8", "\r")]
)
def test_a_journal_that_an_editor_saved_goes_on(run, path, encoding, newline):
    path.write_text(path.read_text("utf-8"), encoding, newline=newline)
    assert_same(loaded := ba.Study.load(path), run)
    loaded.set_budget(5)
    assert_same(ba.Study.load(path), loaded)


@pytest.mark.parametrize(
    "damage, message",
    [
        (lambda text: f"\ufeff{text}".encode("utf-16-le"), "UTF-16"),
        (lambda text: f"\ufeff{text}".encode("utf-16-be"), "UTF-16"),
        (lambda text: text.encode("utf-16-be"), "not a bayesacq journal"),
        (lambda text: bytes(range(256)), "not a bayesacq journal"),
        (lambda text: b"[" * 10**6, "not a bayesacq journal"),
        (lambda text: b'{"format": "bayesacq journal", "version": 1e999}', "not a bayesacq"),
        (lambda text: b'{"format": "bayesacq journal", "version": 2}\n', "damaged at line 1"),
        (lambda text: text.replace('"ask"', '"tell"').strip().encode(), "damaged at line 3"),
    ],
)
def test_a_damaged_journal_is_refused_with_the_cause(run, path, damage, message):
    path.write_bytes(damage(path.read_text("utf-8")))
    with pytest.raises(ValueError, match=message):
        ba.Study.load(path)


@pytest.mark.parametrize("at, field", [(0, "table"), (0, "criterion"), (1, "cells"), (2, "event")])
def test_a_record_that_lacks_a_field_is_named_by_its_line(run, path, at, field):
    rewrite(path, at, lambda record: record.pop(field))
    with pytest.raises(ValueError, match=f"line {at + 1}.*{field}"):
        ba.Study.load(path)


def test_a_folder_is_no_journal(tmp_path):
    with pytest.raises(ValueError, match="is a folder"):
        ba.Study.load(tmp_path)


def refuse(*arguments):
    raise ValueError("It is unfit.")


@pytest.mark.parametrize(
    "name, refused, other",
    [
        ("criterion", ba.Random, ba.Uncertainty()),
        ("classifier", ba.MarginalLogistic, ba.JointMixture()),
    ],
)
def test_a_part_that_is_now_refused_opens_and_is_refused_on_use(
    run, path, monkeypatch, name, refused, other
):
    monkeypatch.setattr(refused, "check", refuse)
    with pytest.warns(UserWarning, match=rf"It is unfit.*Study\.load\(path, {name}=\.\.\.\)"):
        loaded = ba.Study.load(path)
    assert_same(loaded, run)
    loaded.decline(loaded.ask())
    del run._fit_layout  # as an earlier release pickled it
    for each in (loaded, pickle.loads(pickle.dumps(run))):
        with pytest.raises(ValueError, match="It is unfit"):
            each.rank()
    assert len(loaded.variant(**{name: other}).rank())
    assert len(ba.Study.load(path, **{name: other}).rank())
    assert name == "classifier" or len(loaded.predict())


@pytest.mark.parametrize(
    "stored", [{"$": "Laplace", "draws": 10**10}, {"$": "Unheard"}, {"$": "tuple"}]
)
def test_a_part_that_cannot_be_rebuilt_can_be_replaced(run, path, stored):
    rewrite(path, 0, lambda record: record.update(inference=stored))
    with pytest.raises(ValueError, match=r"Study\.load\(path, inference=\.\.\.\)"):
        ba.Study.load(path)
    assert_same(ba.Study.load(path, inference=ba.Laplace()), run)
