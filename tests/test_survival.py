"""Signals, a full disk, damaged files and a second process cost at most the calls in flight."""

import errno
import signal
import subprocess
import time
from pathlib import Path

import pytest
from scripted import Reply

CALLS = 25


def start_and_hang(bench, answered):
    """Start a run with one call in flight, and return once the provider is sitting on the call after `answered`."""
    requests = bench.provider.requests
    bench.provider.script = lambda request: Reply(200, "", drip=3600) if len(requests) > answered else None
    process = subprocess.Popen(bench.process("--concurrency", 1), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    while len(requests) <= answered:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)
    bench.provider.script = lambda request: None
    return process


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_ended_process_loses_only_the_call_in_flight(bench, how):
    with start_and_hang(bench, answered=17) as process:
        process.send_signal(how)
        said = process.communicate()[1].decode()
    assert "Traceback" not in said and (
        how == signal.SIGKILL or (process.returncode, "interrupted" in said) == (130, True)
    )
    assert len(bench.scores()) + len(bench.failures()) == 3 and bench.failures()
    bench.run()
    bench.assert_right()
    assert len(bench.provider.requests) == CALLS - 17


def test_a_second_process_is_refused(bench):
    with start_and_hang(bench, answered=0) as process:
        try:
            assert "another process" in bench.run(status=1).err and not bench.provider.requests
        finally:
            process.kill()


def test_a_full_disk_stops_the_study_and_it_resumes(bench, monkeypatch):
    write_bytes = Path.write_bytes

    def fill_up(path, data):
        if len(bench.provider.requests) < 12:
            return write_bytes(path, data)
        write_bytes(path, data[:10])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fill_up)
        assert "No space left" in bench.run("--concurrency", 1, status=1).err
    assert len(bench.provider.requests) <= 13 and not list(bench.out.rglob("*.tmp"))
    bench.run()
    bench.assert_right()
    assert len(bench.provider.requests) == CALLS - 11


def test_damage_to_every_file_but_the_cache_costs_nothing(bench):
    bench.run()
    for path in bench.out.rglob("*.*"):
        if "cache" not in path.relative_to(bench.out).parts:
            path.write_bytes(path.read_bytes()[:60])
    bench.run()
    bench.assert_right()
    assert not bench.provider.requests and "damaged" not in bench.run().err


def test_a_tampered_cache_entry_costs_one_call_and_no_score(bench):
    bench.run()
    path = next(path for path in bench.out.glob("cache/*/*.json") if "matched_explicit" in path.read_text())
    path.write_text(path.read_text().replace("matched_explicit", "absent"))
    bench.run()
    bench.assert_right()
    assert len(bench.provider.requests) == 1
