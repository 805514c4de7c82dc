"""A client of the keyberg daemon. Start with `Client`.

`keyberg.parquet` and `keyberg.tables` need PyArrow, and are imported by name.
"""

from keyberg._client import Client
from keyberg._errors import (
    BadCiphertextError,
    CanceledError,
    DeniedError,
    Error,
    FileFailedError,
    GateUnavailableError,
    InternalError,
    InvalidRequestError,
    KeyDisabledError,
    KeyNotFoundError,
    NotFoundError,
    ProviderDeniedError,
    ProviderUnavailableError,
    QueueFullError,
    StreamCorruptError,
    UnauthenticatedError,
    UnreachableError,
)
from keyberg._reader import Reader
from keyberg._types import Key, KeyInfo, Mode, Raw, Sealed, TableKeys
from keyberg._writer import Writer

__all__ = [
    "BadCiphertextError",
    "CanceledError",
    "Client",
    "DeniedError",
    "Error",
    "FileFailedError",
    "GateUnavailableError",
    "InternalError",
    "InvalidRequestError",
    "Key",
    "KeyDisabledError",
    "KeyInfo",
    "KeyNotFoundError",
    "Mode",
    "NotFoundError",
    "ProviderDeniedError",
    "ProviderUnavailableError",
    "QueueFullError",
    "Raw",
    "Reader",
    "Sealed",
    "StreamCorruptError",
    "TableKeys",
    "UnauthenticatedError",
    "UnreachableError",
    "Writer",
]
