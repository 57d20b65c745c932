"""A certificate authority and an OpenID Connect issuer, both on loopback."""

import datetime
import ipaddress
import json
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

PEM = serialization.Encoding.PEM


class Authority:
    def __init__(self, folder):
        self.folder = folder
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.file = folder / "authority.pem"
        self.file.write_bytes(self._sign("authority", self.key, x509.BasicConstraints(True, None)))
        self.flags = self.issue("loopback", x509.IPAddress(ipaddress.ip_address("127.0.0.1")))

    def _sign(self, name, key, extension):
        def named(text):
            return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])

        now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
        builder = x509.CertificateBuilder(
            named("authority"),
            named(name),
            key.public_key(),
            x509.random_serial_number(),
            now - day,
            now + day,
        )
        return (
            builder.add_extension(extension, True).sign(self.key, hashes.SHA256()).public_bytes(PEM)
        )

    def issue(self, name, host):
        """The flags with which a server uses the new certificate."""
        key = ec.generate_private_key(ec.SECP256R1())
        certificate, key_file = self.folder / f"{name}.pem", self.folder / f"{name}.key"
        certificate.write_bytes(self._sign(name, key, x509.SubjectAlternativeName([host])))
        form = (serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        key_file.write_bytes(key.private_bytes(PEM, *form))
        return ("--tls-cert", str(certificate), "--tls-key", str(key_file))


class Issuer(ThreadingHTTPServer):
    def __init__(self, authority):
        super().__init__(("127.0.0.1", 0), Discovery)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(authority.flags[1], authority.flags[3])
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"https://127.0.0.1:{self.server_port}/realm"
        self.flags = ("--oidc-issuer", self.url, "--oidc-audience", "firn")
        self.keys = {"rsa": new_rsa_key(), "ec": ec.generate_private_key(ec.SECP256R1())}
        self.fetches = 0
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *args):
        self.shutdown()
        super().__exit__(*args)

    def claims(self, user, **more):
        claims = {
            "iss": self.url,
            "aud": "firn",
            "sub": user,
            "exp": int(time.time()) + 3600,
        } | more
        return {name: value for name, value in claims.items() if value is not None}

    def token(self, user, kid="rsa", algorithm="RS256", key=None, **claims):
        key = key or self.keys[kid]
        return jwt.encode(self.claims(user, **claims), key, algorithm, headers={"kid": kid})

    def key_set(self):
        self.fetches += 1
        keys = []
        for kid, key in self.keys.items():
            family = jwt.get_algorithm_by_name("ES256" if kid == "ec" else "RS256")
            keys.append(family.to_jwk(key.public_key(), as_dict=True) | {"kid": kid})
        return {"keys": keys}


def new_rsa_key():
    return rsa.generate_private_key(65537, 2048)


class Discovery(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/realm/.well-known/openid-configuration":
            document = {"issuer": self.server.url, "jwks_uri": f"{self.server.url}/keys"}
        else:
            document = self.server.key_set()
        body = json.dumps(document).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
