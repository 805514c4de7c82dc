import os
import random
import threading
import time
from pathlib import Path

import pytest
from conftest import ON_SOCKET

import keyberg

SEALED = keyberg.Sealed("default", aad=b"aad")
DATA = random.Random(1).randbytes((3 << 20) + 7)


@pytest.fixture
def daemon(new_daemon, tmp_path, monkeypatch):
    """Share the working folder, which holds the file "in"."""
    monkeypatch.chdir(tmp_path)
    Path("in").write_bytes(DATA)
    shared = f'shared_folders: [{{path: "{Path.cwd()}", callers: ["*"]}}]\n'
    return new_daemon(ON_SOCKET + shared + "audit: {path: audit.jsonl}\n")


def encrypt_long(client, progress):
    os.truncate("in", 16 << 30)  # sparse, and too long to be done while this process stalls
    client.encrypt_file("in", "out", SEALED, progress=progress)


def test_round_trips_in_both_forms(client):
    seen = []
    size = client.encrypt_file("in", Path("out"), SEALED, progress=lambda *now: seen.append(now))
    assert size == Path("out").stat().st_size
    assert seen[0][1] == len(DATA)
    assert client.decrypt_file("out", "back", SEALED) == len(DATA)
    assert Path("back").read_bytes() == DATA

    size = client.encrypt_file("in", "out", keyberg.Raw(bytes(16)), replace=True)
    client.decrypt_file("out", "back", keyberg.Raw(bytes(16), b"", size), replace=True)
    assert Path("back").read_bytes() == DATA


def test_failures_change_nothing(client):
    client.encrypt_file("in", "out", SEALED)
    with pytest.raises(keyberg.FileFailedError):
        client.decrypt_file("out", "in", SEALED)
    os.truncate("out", 2 << 20)
    with pytest.raises(keyberg.StreamCorruptError):
        client.decrypt_file("out", "in", SEALED, replace=True)
    for path in ("", "\udcff"):
        with pytest.raises(keyberg.InvalidRequestError):
            client.encrypt_file("in", path, SEALED)
    assert Path("in").read_bytes() == DATA


@pytest.mark.parametrize("kind", [KeyboardInterrupt, keyberg.UnreachableError])
def test_an_exception_cancels(client, daemon, kind):
    def stop(done, total):
        raise kind("stop")

    # The traceback is kept, so that garbage collection cannot be what cancels.
    with pytest.raises(kind, match="stop") as _kept:
        encrypt_long(client, stop)
    deadline = time.monotonic() + 10
    while "CANCELED" not in (daemon.folder / "audit.jsonl").read_text():
        assert time.monotonic() < deadline
        time.sleep(0.01)
    assert not Path("out").exists()


def test_retries_only_until_the_first_answer(client, daemon):
    daemon.kill()
    restart = threading.Timer(0.1, daemon.start)
    restart.start()
    client.encrypt_file("in", "first", SEALED)
    restart.join()

    start = time.monotonic()
    with pytest.raises(keyberg.UnreachableError):
        encrypt_long(client, lambda *_: daemon.kill())
    assert time.monotonic() - start < 20
    assert not Path("out").exists()


def test_dots_after_a_link_mean_what_they_do_to_the_kernel(client):
    os.makedirs("a/b")
    os.symlink("a/b", "link")
    Path("out").write_text("a bystander")
    size = client.encrypt_file("in", "link/../out", SEALED, replace=True)
    assert Path("a/out").stat().st_size == size
    with pytest.raises(keyberg.InvalidRequestError, match="leads nowhere"):
        client.encrypt_file("in", "missing/../out", SEALED, replace=True)
    assert Path("out").read_text() == "a bystander"
