"""The encodings of an upload's body, made by hand as the AWS documentation describes them."""

import base64
import hashlib
import http.client
import zlib
from urllib.parse import urlsplit

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from helpers import new_table, s3_error, split
from tools.harness import ACCESS_KEY, SECRET_KEY

pytestmark = pytest.mark.files_only

DATA = bytes(range(256)) * 1000
UNSIGNED = "STREAMING-UNSIGNED-PAYLOAD-TRAILER"
SIGNED = "STREAMING-AWS4-HMAC-SHA256-PAYLOAD"
SIGNED_TRAILER = SIGNED + "-TRAILER"


def sha256(data):
    return hashlib.sha256(data).hexdigest()


class Upload:
    def __init__(self, server, mode, headers=None):
        self.server, self.mode = server, mode
        self.where = split(new_table(server).location() + "/data/file")
        self.request = AWSRequest("PUT", f"{server.url}/{self.where['Bucket']}/{self.where['Key']}")
        wanted = {"x-amz-content-sha256": mode}
        if mode.startswith("STREAMING"):
            wanted |= {
                "content-encoding": "aws-chunked",
                "x-amz-decoded-content-length": str(len(DATA)),
            }
        if mode.endswith("TRAILER"):
            wanted["x-amz-trailer"] = "x-amz-checksum-crc32"
        for name, value in (wanted | (headers or {})).items():
            self.request.headers[name] = value
        self.signer = SigV4Auth(Credentials(ACCESS_KEY, SECRET_KEY), "s3", "us-east-1")
        self.signer.add_auth(self.request)
        self.signature = self.request.headers["Authorization"].rpartition("=")[2]

    def sign_next(self, kind, *hashes):
        context = [self.request.context["timestamp"], self.signer.credential_scope(self.request)]
        text = "\n".join([f"AWS4-HMAC-SHA256-{kind}", *context, self.signature, *hashes])
        self.signature = self.signer.signature(text, self.request)
        return self.signature

    def encode(self, checksum_of=DATA):
        body = b""
        for chunk in [*(DATA[i : i + 70_000] for i in range(0, len(DATA), 70_000)), b""]:
            head = f"{len(chunk):x}"
            if self.mode != UNSIGNED:
                head += ";chunk-signature=" + self.sign_next("PAYLOAD", sha256(b""), sha256(chunk))
            body += f"{head}\r\n".encode() + (chunk and chunk + b"\r\n")
        if self.mode.endswith("TRAILER"):
            trailer = b"x-amz-checksum-crc32:" + base64.b64encode(
                zlib.crc32(checksum_of).to_bytes(4)
            )
            body += trailer + b"\r\n"
            if self.mode == SIGNED_TRAILER:
                signature = self.sign_next("TRAILER", sha256(trailer + b"\n"))
                body += f"x-amz-trailer-signature:{signature}\r\n".encode()
        return body + b"\r\n"

    def send(self, body):
        url = urlsplit(self.request.url)
        connection = http.client.HTTPConnection(url.netloc, timeout=30)
        connection.request("PUT", url.path, body, dict(self.request.headers))
        response = connection.getresponse()
        return response.status, response.read().decode()

    def assert_refused(self, body, code):
        status, text = self.send(body)
        assert status in (400, 403)
        assert f"<Code>{code}</Code>" in text
        assert s3_error(self.server.s3().get_object, **self.where)[0] == "NoSuchKey"


@pytest.mark.parametrize("mode", [UNSIGNED, SIGNED, SIGNED_TRAILER])
@pytest.mark.parametrize("in_pieces", [False, True])
def test_aws_chunked_bodies_are_decoded(firn, mode, in_pieces):
    upload = Upload(firn, mode)
    body = upload.encode()
    # An iterator is sent in HTTP's own chunks, which here cut through the inner lines.
    pieces = (body[i : i + 37] for i in range(0, len(body), 37))
    assert upload.send(pieces if in_pieces else body) == (200, "")
    stored = firn.s3().get_object(**upload.where)
    assert stored["Body"].read() == DATA
    assert "ContentEncoding" not in stored


@pytest.mark.parametrize("mode", [UNSIGNED, SIGNED_TRAILER])
def test_a_wrong_trailing_checksum_stores_nothing(each_store, mode):
    upload = Upload(each_store, mode)
    upload.assert_refused(upload.encode(checksum_of=b"other"), "BadDigest")


@pytest.mark.parametrize(
    ("mode", "spoil", "code"),
    [
        (SIGNED, lambda body: body.replace(b"\x01\x02", b"\x02\x01", 1), "SignatureDoesNotMatch"),
        (SIGNED, lambda body: body[: body.rindex(b"0;chunk")], "IncompleteBody"),
        (
            SIGNED_TRAILER,
            lambda body: body[: body.rindex(b"x-amz-trailer")],
            "SignatureDoesNotMatch",
        ),
        (UNSIGNED, lambda body: body[: body.rindex(b"x-amz-checksum")], "BadDigest"),
        (UNSIGNED, lambda body: body[:1000], "IncompleteBody"),
        (UNSIGNED, lambda body: b"zz" + body, "IncompleteBody"),
        (UNSIGNED, lambda body: b"0\r\n\r\n", "IncompleteBody"),
    ],
)
def test_a_damaged_body_stores_nothing(firn, mode, spoil, code):
    upload = Upload(firn, mode)
    upload.assert_refused(spoil(upload.encode()), code)


def test_a_body_that_is_not_the_one_signed_stores_nothing(firn):
    Upload(firn, sha256(DATA)).assert_refused(DATA + b"!", "XAmzContentSHA256Mismatch")


def test_a_body_past_the_limit_is_refused_before_it_is_sent(firn):
    Upload(firn, "UNSIGNED-PAYLOAD", {"Content-Length": str(6 << 30)}).assert_refused(
        b"", "EntityTooLarge"
    )
