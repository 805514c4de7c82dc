"""Certificates and tokens, in the current folder."""

import base64
import json
import subprocess
import time
from pathlib import Path


def openssl(*args, stdin=b""):
    return subprocess.run(["openssl", *args], input=stdin, capture_output=True, check=True).stdout


def certify(name, *options):
    openssl(
        *("req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"),
        *("-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.crt", *options),
    )


def base64url(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def token(subject):
    claims = {"iss": "https://issuer.test", "aud": "keyberg", "sub": subject}
    parts = [{"alg": "RS256", "kid": "k"}, claims | {"exp": int(time.time()) + 600}]
    signed = ".".join(base64url(json.dumps(part).encode()) for part in parts)
    signature = openssl("dgst", "-sha256", "-sign", "issuer.key", stdin=signed.encode())
    return f"{signed}.{base64url(signature)}\n"


def make_authorities(*callers):
    """Write ca.crt, jwks.json, and a certificate and key for "daemon" and each caller."""
    certify("ca")
    leaf = ("-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE")
    certify("daemon", *leaf, "-addext", "subjectAltName=IP:127.0.0.1,DNS:hub.test")
    for name in callers:
        certify(name, *leaf)
    openssl("genrsa", "-out", "issuer.key", "2048")
    modulus = openssl("rsa", "-in", "issuer.key", "-noout", "-modulus").decode().split("=")[1]
    key = {"kty": "RSA", "kid": "k", "e": "AQAB", "n": base64url(bytes.fromhex(modulus))}
    Path("jwks.json").write_text(json.dumps({"keys": [key]}))
