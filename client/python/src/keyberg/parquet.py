"""Parquet's column encryption in PyArrow, with the master keys behind keyberg."""

import base64

from pyarrow.parquet import encryption

from keyberg._client import Client, wrap_mode
from keyberg._errors import BadCiphertextError
from keyberg._types import Mode

__all__ = ["KmsClient", "crypto_factory"]

# Parquet stores wrapped keys as text. Vault's already are, and stay as they are so that
# a plain Vault client reads them. Base64 has no colon, so the two cannot be confused.
_VAULT = "vault:"


class KmsClient(encryption.KmsClient):  # type: ignore[misc]  # PyArrow has no types
    """PyArrow's KmsClient over a keyberg client. `mode` is the route's by default."""

    def __init__(self, client: Client, mode: Mode | None = None) -> None:
        super().__init__()
        wrap_mode(mode)  # refuse a wrong one now, not in the middle of a file
        self._client, self._mode = client, mode

    def wrap_key(self, key_bytes: bytes, master_key_identifier: str) -> str:
        wrapped = self._client.wrap_key(master_key_identifier, key_bytes, mode=self._mode).wrapped
        if wrapped.startswith(_VAULT.encode()) and wrapped.isascii():
            return wrapped.decode()
        return base64.b64encode(wrapped).decode()

    def unwrap_key(self, wrapped_key: str, master_key_identifier: str) -> bytes:
        return self._client.unwrap_key(master_key_identifier, _from_text(wrapped_key)).plaintext


def _from_text(text: str) -> bytes:
    if text.startswith(_VAULT):
        return text.encode()
    try:
        return base64.b64decode(text, validate=True)
    except ValueError:
        raise BadCiphertextError("the file's wrapped key is neither Vault's nor base64") from None


def crypto_factory(client: Client, mode: Mode | None = None) -> encryption.CryptoFactory:
    """Return a CryptoFactory that calls client's daemon, and no other.

    It ignores the KmsConnectionConfig, whose URL may come from the file being read.
    A factory caches keys, so do not share one between users.
    """
    kms = KmsClient(client, mode)
    return encryption.CryptoFactory(lambda _config: kms)
