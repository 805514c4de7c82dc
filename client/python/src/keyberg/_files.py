"""One call of EncryptFile or DecryptFile."""

import contextlib
import os
from collections.abc import Callable, Generator
from typing import Any

import grpc

from keyberg._errors import Error, InvalidRequestError, from_grpc
from keyberg._link import Link
from keyberg._proto import stream_pb2 as pb

Progress = Callable[[int, int], object]


def files(src: str | os.PathLike[str], dst: str | os.PathLike[str], replace: bool) -> pb.Files:
    return pb.Files(source=_name(src), destination=_name(dst), replace=replace)


def _name(path: str | os.PathLike[str]) -> str:
    """Return the text that names this file to the daemon, whatever our locale."""
    if not os.fspath(path):
        raise InvalidRequestError("a path is empty")
    try:
        return os.fsencode(_absolute(os.fspath(path))).decode()
    except OSError:
        raise InvalidRequestError(f"the path {os.fspath(path)!r} leads nowhere") from None
    except UnicodeError:
        raise InvalidRequestError(f"the path {os.fspath(path)!r} is not UTF-8") from None


def _absolute(path: str) -> str:
    """Take ".." as the kernel does: after a link, it does not mean the folder before that link."""
    if ".." in os.fsdecode(path).split("/"):
        folder, name = os.path.split(path)
        path = os.path.join(os.path.realpath(folder, strict=True), name)
    return os.path.abspath(path)


def run_file_call(
    link: Link, request: pb.EncryptFileRequest | pb.DecryptFileRequest, progress: Progress | None
) -> pb.Trailer:
    """Run the call to its end.

    It starts again only until the daemon has begun, since after that the destination
    may have been made.
    """
    name, kind = (
        ("EncryptFile", pb.EncryptFileResponse)
        if isinstance(request, pb.EncryptFileRequest)
        else ("DecryptFile", pb.DecryptFileResponse)
    )

    def receive() -> Generator[Any, None, None]:
        invoke: Any = link.channel().unary_stream(f"/keyberg.v1.StreamService/{name}", None, kind.FromString)
        call = invoke(request.SerializeToString(), metadata=link.metadata())
        try:
            yield from call
        except grpc.RpcError as failure:
            raise from_grpc(failure, link.address.text) from None
        finally:
            call.cancel()
        raise Error("the daemon's answer ends without a trailer")

    def start() -> tuple[pb.EncryptFileResponse | pb.DecryptFileResponse, Generator[Any, None, None]]:
        responses = receive()
        return next(responses), responses

    response, rest = link.retry(start)
    with contextlib.closing(rest):
        while not response.HasField("trailer"):
            if progress is not None:
                progress(response.progress.done, response.progress.total)
            response = next(rest)
        return response.trailer
