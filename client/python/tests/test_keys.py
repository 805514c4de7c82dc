import pickle
import re

import pytest
from conftest import ON_SOCKET, REPO

import keyberg


@pytest.mark.parametrize("mode", [None, "direct", "envelope"])
def test_keys_come_back(client, mode):
    key = client.generate_key("default", length=16, aad=b"a", mode=mode)
    assert len(key.plaintext) == 16
    assert 0 < key.ttl <= 300
    assert key.wrapped.startswith(b"KBRG") == (mode == "envelope")
    wrapped = client.wrap_key("default", key.plaintext, aad=b"a", mode=mode).wrapped
    moved = client.rewrap_key("default", wrapped, aad=b"a", new_key_id="other")
    for key_id, blob in [("default", key.wrapped), ("default", wrapped), ("other", moved)]:
        assert client.unwrap_key(key_id, blob, aad=b"a").plaintext == key.plaintext


def test_list(client):
    assert client.list_keys() == [keyberg.KeyInfo(k, "local", "direct") for k in ("default", "other")]


@pytest.mark.parametrize("hint", ["sales.orders", "sales.größe", "x" * 2000])
def test_without_a_catalog_no_key_has_tables(client, hint):
    key = client.generate_key("default")
    unwrapped = client.unwrap_key("default", key.wrapped, table=hint)
    assert (unwrapped.plaintext, unwrapped.tables) == (key.plaintext, ())
    assert client.find_table_keys("sales.orders") == keyberg.TableKeys(False, (), ())


def test_a_batch_of_any_size_fails_key_by_key(client):
    key = client.generate_key("default", aad=b"a" * 4096)
    good = [("default", key.wrapped, b"a" * 4096)] * 1500
    bad = [("default", key.wrapped), ("default", bytes(5 << 20)), ("nope", key.wrapped)]
    results = client.batch_unwrap_keys(good + bad + bad[:1] * 1100)
    assert {result.plaintext for result in results[:1500]} == {key.plaintext}
    assert [type(result) for result in results[1500:]] == [
        keyberg.BadCiphertextError,
        keyberg.InvalidRequestError,
        keyberg.KeyNotFoundError,
        *[keyberg.BadCiphertextError] * 1100,
    ]
    assert client.batch_unwrap_keys([]) == []


def test_failures_have_a_reason_and_the_daemons_message(client):
    with pytest.raises(keyberg.KeyNotFoundError, match="nope") as caught:
        client.generate_key("nope")
    for error in caught.value, pickle.loads(pickle.dumps(caught.value)):
        assert type(error) is keyberg.KeyNotFoundError
        assert str(error) == f"{error.message} (KEY_NOT_FOUND)"
    for arguments in {"length": 7}, {"mode": "sideways"}, {"aad": bytes(5 << 20)}:
        with pytest.raises(keyberg.InvalidRequestError):
            client.generate_key("default", **arguments)


def test_a_denied_stream_writes_nothing(new_daemon, tmp_path):
    daemon = new_daemon(ON_SOCKET + 'policy: {rules: [{users: [a], keys: ["*"], actions: [wrap]}]}')
    with keyberg.Client(daemon.address) as client, (tmp_path / "out").open("wb") as file:
        with pytest.raises(keyberg.DeniedError):
            client.encrypt(file, keyberg.Sealed("default"))
        assert file.tell() == 0


def test_every_documented_reason_has_its_class():
    reasons = re.findall(r"^\| `([A-Z_]+)` \|", (REPO / "docs/reference/api.md").read_text(), re.MULTILINE)
    assert reasons
    for reason in reasons:
        assert getattr(keyberg, reason.title().replace("_", "") + "Error").reason == reason


def test_no_repr_shows_a_key(client):
    secret = b"secret" * 4
    assert "secret" not in repr([client.wrap_key("default", secret), keyberg.Raw(secret), client])
