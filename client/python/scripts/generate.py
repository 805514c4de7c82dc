"""Generate src/keyberg/_proto from proto/; with --check, fail if it is stale.

Only messages are generated, and by the oldest protoc that we support: later ones
write code that refuses every runtime older than themselves.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
PROTO = PROJECT.parents[1] / "proto"
TARGET = PROJECT / "src/keyberg/_proto"
SOURCES = ["keyberg/v1/keys.proto", "keyberg/v1/stream.proto"]


def modules(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in folder.glob("*_pb2.py*")}


def generate() -> dict[str, bytes]:
    with tempfile.TemporaryDirectory() as out:
        flags = [f"-I{PROTO}", f"--python_out={out}", f"--pyi_out={out}"]
        subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *flags, *SOURCES], check=True)
        return modules(Path(out, "keyberg/v1"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="change nothing")
    check = parser.parse_args().check
    fresh, committed = generate(), modules(TARGET)
    if fresh == committed:
        return
    if check:
        sys.exit("the Python stubs are stale; run: python client/python/scripts/generate.py")
    for name in committed:
        (TARGET / name).unlink()
    for name, content in fresh.items():
        (TARGET / name).write_bytes(content)


if __name__ == "__main__":
    main()
