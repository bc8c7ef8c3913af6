"""TLS keys for tests."""

import ssl
import subprocess


def openssl(folder, command):
    subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)


def make_identity(folder, name="a", kind="ec -pkeyopt ec_paramgen_curve:P-256"):
    """NAME.key and NAME.crt for 127.0.0.1, and both in NAME.p12, whose password is pw."""
    openssl(
        folder,
        f"req -x509 -nodes -newkey {kind} -keyout {name}.key -out {name}.crt -subj /CN=localhost "
        "-addext subjectAltName=IP:127.0.0.1",
    )
    openssl(
        folder, f"pkcs12 -export -inkey {name}.key -in {name}.crt -out {name}.p12 -passout pass:pw"
    )


def server_tls(folder):
    """A context for a server of the tests' own. A client must trust a.crt in `folder`."""
    make_identity(folder)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "a.crt", folder / "a.key")
    return context
