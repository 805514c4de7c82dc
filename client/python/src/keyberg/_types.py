"""The values that calls take and return."""

from dataclasses import dataclass, field
from typing import Literal, Protocol

Mode = Literal["direct", "envelope"]


@dataclass(frozen=True)
class Key:
    """A data key. Store `wrapped`; `plaintext` may be cached for `ttl` more seconds.

    `tables` are those that hold an unwrapped key, if the daemon knows of any.
    """

    plaintext: bytes = field(repr=False)
    wrapped: bytes = field(repr=False)
    ttl: float
    tables: tuple[str, ...] = ()


@dataclass(frozen=True)
class TableKeys:
    """The master keys that a table of some name must have one of, if it is `protected`.

    `key_ids` are those that the caller may use.
    `patterns` stand for more, with a star for any run of characters.
    """

    protected: bool
    key_ids: tuple[str, ...]
    patterns: tuple[str, ...]


@dataclass(frozen=True)
class KeyInfo:
    """A master key. `mode` is that of requests that name none."""

    key_id: str
    provider: str
    mode: Mode


@dataclass(frozen=True)
class Sealed:
    """A file that carries its own wrapped key, which the caller never sees.

    Decrypting reads `key_id` from the file, and refuses another if one is given.
    `aad` is not stored, and decrypting needs the same bytes.
    """

    key_id: str = ""
    aad: bytes = b""


@dataclass(frozen=True)
class Raw:
    """Apache Iceberg's AES GCM Stream, under the caller's own key of 16, 24 or 32 bytes.

    `ciphertext_length` is for decrypting. The format does not mark its end, so take
    it from a trusted place such as a manifest, never from storage.
    """

    key: bytes = field(repr=False)
    aad_prefix: bytes = b""
    ciphertext_length: int = 0


class Source(Protocol):
    """A binary file to read. If `seekable()` is true, `seek` and `tell` are used too."""

    def read(self, size: int, /) -> bytes | None: ...


class Sink(Protocol):
    """A binary file to write."""

    def write(self, data: bytes, /) -> int | None: ...
