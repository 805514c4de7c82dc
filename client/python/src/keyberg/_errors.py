"""An exception for each of the daemon's reasons."""

from collections.abc import Mapping
from typing import cast

import grpc
from google.rpc import error_details_pb2, status_pb2


class Error(Exception):
    """A failed call. A reason that is newer than this package comes as this class itself.

    Attributes:
        reason: The cause for programs, such as "DENIED". Empty if the daemon gave none.
        message: The cause and the next step, for people.
        metadata: Refines the reason, such as {"scope": "version"}.
        retry_after: The daemon's advice on when to ask again, in seconds.
    """

    reason: str = ""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message
        self.metadata: Mapping[str, str] = {}
        self.retry_after: float | None = None

    def __str__(self) -> str:
        return f"{self.message} ({self.reason})" if self.reason else self.message


class UnreachableError(Error):
    """No daemon answered, or it went away."""


class InvalidRequestError(Error):
    """A field is missing, malformed or past a limit."""

    reason = "INVALID_REQUEST"


class BadCiphertextError(Error):
    """The wrapped key does not open under this key id and aad."""

    reason = "BAD_CIPHERTEXT"


class StreamCorruptError(Error):
    """A stream was changed, cut or extended, or its aad is wrong."""

    reason = "STREAM_CORRUPT"


class FileFailedError(Error):
    """A shared file is missing, is in the way, has changed, or cannot be read or written."""

    reason = "FILE_FAILED"


class NotFoundError(Error):
    """There is no such resource group, selector or running work."""

    reason = "NOT_FOUND"


class KeyNotFoundError(Error):
    """No route or no KMS knows the key id."""

    reason = "KEY_NOT_FOUND"


class KeyDisabledError(Error):
    """The master key, or the version needed, is withdrawn."""

    reason = "KEY_DISABLED"


class UnauthenticatedError(Error):
    """The daemon cannot tell who calls."""

    reason = "UNAUTHENTICATED"


class DeniedError(Error):
    """The daemon's policy refuses the caller or its user."""

    reason = "DENIED"


class ProviderDeniedError(Error):
    """The KMS refuses the daemon."""

    reason = "PROVIDER_DENIED"


class ProviderUnavailableError(Error):
    """The KMS is down, slow or throttling."""

    reason = "PROVIDER_UNAVAILABLE"


class GateUnavailableError(Error):
    """The daemon cannot decide or cannot audit."""

    reason = "GATE_UNAVAILABLE"


class QueueFullError(Error):
    """The daemon has no room for the request now."""

    reason = "QUEUE_FULL"


class CanceledError(Error):
    """The call ran out of time, or was canceled."""

    reason = "CANCELED"


class InternalError(Error):
    """A fault in the daemon, whose log has the rest."""

    reason = "INTERNAL"


DETAILS = "grpc-status-details-bin"
_BY_REASON = {kind.reason: kind for kind in Error.__subclasses__() if kind.reason}


def from_reason(reason: str, message: str, metadata: Mapping[str, str]) -> Error:
    error = _BY_REASON.get(reason, Error)(message)
    error.reason, error.metadata = reason, dict(metadata)
    return error


def from_grpc(failure: grpc.RpcError, address: str) -> Error:
    trailers = dict(cast(grpc.Call, failure).trailing_metadata() or ())
    if reported := from_details(cast(bytes, trailers.get(DETAILS, b""))):
        return reported
    code, text = failure.code(), failure.details() or ""
    # Some versions of gRPC report a lost connection as UNKNOWN.
    lost = code == grpc.StatusCode.UNKNOWN and text.startswith("Stream removed")
    if lost or code == grpc.StatusCode.UNAVAILABLE:
        return UnreachableError(f"no answer from the daemon at {address}: {text}")
    if code == grpc.StatusCode.RESOURCE_EXHAUSTED:
        return InvalidRequestError(text)  # gRPC itself refuses a message past the limit
    if code == grpc.StatusCode.UNIMPLEMENTED and text.startswith("unknown method"):
        return from_reason("INVALID_REQUEST", f"{text} at {address}; upgrade the daemon", {"scope": "call"})
    canceled = code in (grpc.StatusCode.DEADLINE_EXCEEDED, grpc.StatusCode.CANCELLED)
    return (CanceledError if canceled else Error)(f"call the daemon at {address}: {text}")


def from_details(details: bytes) -> Error | None:
    """Return the error in the trailer DETAILS, if it is one of keyberg's."""
    info, retry = error_details_pb2.ErrorInfo(), error_details_pb2.RetryInfo()
    status = status_pb2.Status.FromString(details)
    for detail in status.details:
        if not detail.Unpack(info):
            detail.Unpack(retry)
    if info.domain != "keyberg":
        return None
    error = from_reason(info.reason, status.message, info.metadata)
    if retry.HasField("retry_delay"):
        error.retry_after = retry.retry_delay.ToTimedelta().total_seconds()
    return error
