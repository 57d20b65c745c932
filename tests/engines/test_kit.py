"""Apache Iceberg's REST compatibility kit."""

import re

from engines.clients import java
from tools.setup_env import ENGINES

# docs/engines.md lists these too.
EXCLUDED = {
    "testLoadTableWithMissingMetadataFile": "moves the metadata file on the local disk",
    "testCompleteReplaceTransaction": "writes manifests to the client's own disk",
    "testCompleteCreateOrReplaceTransactionReplace": "writes manifests to the client's own disk",
    "createViewWithCustomMetadataLocation": "has the server write to a path on its own disk",
    "dropAfterRenameDoesntCorruptTable": "commits an empty file as one of 10 bytes",
}
SWITCHES = {
    "rck.local": "false",
    "rck.requires-namespace-create": "true",
    "rck.overrides-requested-location": "true",
    "rck.supports-names-with-dot": "true",
    "io-impl": "org.apache.iceberg.aws.s3.S3FileIO",
}


def test_the_compatibility_kit(start, tmp_path):
    built = java("kit", "com.sun.tools.javac.Main", "-d", tmp_path, ENGINES / "WholeKit.java")
    assert built.returncode == 0, built.stderr
    with start() as server:
        settings = server.json("connect", "pyiceberg") | SWITCHES
        result = java(
            "kit",
            *(f"-D{key}={value}" for key, value in settings.items()),
            "org.junit.platform.console.ConsoleLauncher",
            "execute",
            "--disable-ansi-colors",
            "--select-class=WholeKit",
            "--select-class=org.apache.iceberg.rest.RESTCompatibilityKitViewCatalogTests",
            *(f"--exclude-methodname=.*#{name}" for name in EXCLUDED),
            classes=tmp_path,
        )
    print(result.stdout)
    assert result.returncode == 0, result.stderr[-3000:]
    assert int(re.search(r"(\d+) tests successful", result.stdout)[1]) == 146
