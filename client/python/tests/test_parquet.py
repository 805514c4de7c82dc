import base64
import io
import json
import os
import re
import select
import socket

import pyarrow as pa
import pyarrow.parquet as pq
import pyarrow.parquet.encryption as pe
import pytest
from conftest import ON_SOCKET

import keyberg
from keyberg.parquet import KmsClient, crypto_factory

TABLE = pa.table({"id": [1, 2], "name": ["marker-ann", "marker-bo"], "salary": [10, 20]})
KEYS = ["footer", "names", "salaries"]
POLICY = f"""
policy:
  rules:
    - {{users: ["uid:{os.getuid()}"], keys: ["*"], actions: [wrap, unwrap]}}
    - {{users: [ann], keys: [footer, names], actions: [unwrap]}}
  impersonation: [{{new_user: ann}}]
"""


def write(client, kms=None, **options):
    config = pe.EncryptionConfiguration(
        footer_key="footer", column_keys={"names": ["name"], "salaries": ["salary"]}, **options
    )
    kms = kms or pe.KmsConnectionConfig()
    properties = crypto_factory(client).file_encryption_properties(kms, config)
    out = io.BytesIO()
    pq.write_table(TABLE, out, encryption_properties=properties, compression="none")
    return out.getvalue()


def read(client, data, columns=None):
    properties = crypto_factory(client).file_decryption_properties(pe.KmsConnectionConfig())
    return pq.ParquetFile(pa.BufferReader(data), decryption_properties=properties).read(columns)


@pytest.mark.parametrize("double_wrapping", [True, False])
def test_a_user_reads_only_the_columns_whose_keys_she_has(new_daemon, double_wrapping):
    daemon = new_daemon(ON_SOCKET + POLICY, keys=KEYS)
    with keyberg.Client(daemon.address) as owner, keyberg.Client(daemon.address, user="ann") as ann:
        data = write(owner, double_wrapping=double_wrapping)
        assert b"marker" not in data
        assert read(owner, data) == TABLE
        assert read(ann, data, ["id", "name"]) == TABLE.select(["id", "name"])
        with pytest.raises((keyberg.DeniedError, OSError), match=r"salaries.*\(DENIED\)"):
            read(ann, data, ["salary"])


def test_an_address_in_the_file_is_not_called(new_daemon):
    daemon = new_daemon(keys=KEYS)
    with socket.create_server(("127.0.0.1", 0)) as decoy, keyberg.Client(daemon.address) as client:
        url = f"127.0.0.1:{decoy.getsockname()[1]}"
        data = write(client, pe.KmsConnectionConfig(kms_instance_url=url))
        assert url.encode() in data
        assert read(client, data) == TABLE
        assert not select.select([decoy], [], [], 0)[0]


def test_wrapped_keys_are_standard_base64(new_daemon):
    with keyberg.Client(new_daemon(keys=KEYS).address) as client:
        material = json.loads(re.search(rb'{"keyMaterialType".*?}', write(client))[0])
        wrapped = base64.b64decode(material["wrappedKEK"], validate=True)
        assert len(client.unwrap_key(material["masterKeyID"], wrapped).plaintext) == 16
        with pytest.raises(keyberg.BadCiphertextError):
            KmsClient(client).unwrap_key("not base64!", "footer")


def test_vaults_text_stays_as_it_is():
    class Vault:
        def wrap_key(self, key_id, plaintext, mode):
            return keyberg.Key(plaintext, b"vault:v1:" + base64.b64encode(plaintext), 0)

        def unwrap_key(self, key_id, wrapped):
            return keyberg.Key(base64.b64decode(wrapped.removeprefix(b"vault:v1:")), wrapped, 0)

    kms = KmsClient(Vault())
    assert kms.wrap_key(b"key", "k") == "vault:v1:a2V5"
    assert kms.unwrap_key("vault:v1:a2V5", "k") == b"key"


def test_the_mode_is_the_routes_by_default(new_daemon):
    daemon = new_daemon(ON_SOCKET + 'keys: [{match: "*", provider: local, wrap: envelope}]')
    with keyberg.Client(daemon.address) as client:
        for mode, is_envelope in [(None, True), ("envelope", True), ("direct", False)]:
            wrapped = base64.b64decode(KmsClient(client, mode).wrap_key(bytes(16), "default"))
            assert wrapped.startswith(b"KBRG") == is_envelope
        with pytest.raises(keyberg.InvalidRequestError):
            crypto_factory(client, "sideways")


def test_parquet_inside_a_sealed_file(client):
    table = pa.table({"a": range(400_000), "b": range(400_000)})
    file = io.BytesIO()
    with client.encrypt(file, keyberg.Sealed("default")) as writer:
        pq.write_table(table, writer, row_group_size=100_000)
    file.seek(0)
    with client.decrypt(file) as reader:
        assert pq.read_table(reader, columns=["b"]) == table.select(["b"])
