"""What a stranger gets: an installed copy, its help and its completions."""

import os
import pty
import re
import select
import shlex
import subprocess
import sys

import pytest

from tools.harness import BINARY, Firn, free_port
from tools.setup_env import ROOT, cache_folder

pytestmark = [pytest.mark.own_database, pytest.mark.xdist_group("install")]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Moved after it was installed, as a tarball is."""
    folder = tmp_path_factory.mktemp("install")
    subprocess.run([sys.executable, ROOT / "tools/package.py", "install", folder / "a"], check=True)
    return (folder / "a").rename(folder / "else where")


def test_an_installed_copy_needs_nothing_of_the_build(installed, tmp_path):
    (tmp_path / "rows.csv").write_text("id,at\n1,2024-07-01 12:00\n")
    with Firn(tmp_path, binary=installed / "bin/firn") as server:
        for _ in range(2):
            server.json(
                "load", "a.t", tmp_path / "rows.csv", "--force", "--timezone", "Europe/Oslo"
            )
        assert server.maintain("a.t")["compact"]["files_in"] == 2
        assert server.rows('SELECT sum(id), min(epoch("at")) FROM a.t') == [(2, 1719828000)]
        with open(f"/proc/{server.process.pid}/maps") as maps:
            mapped = set(re.findall(r" (/.*\.so[.\d]*)$", maps.read(), re.MULTILINE))
    others = {os.path.basename(path) for path in mapped if not path.startswith(str(installed))}
    # The AWS SDK uses libnuma if the machine has it.
    assert all(
        re.match(r"(ld-linux|lib(c|m|dl|pthread|resolv|rt|nss_\w+|numa)[.-])", name)
        for name in others
    ), others
    for file in [installed / "bin/firn", *filter(os.path.isfile, installed.glob("lib/firn/**/*"))]:
        assert bytes(cache_folder()) not in file.read_bytes(), file


def test_an_installed_prompt_knows_the_terminal(installed, tmp_path):
    load = [installed / "bin/firn", "load", "a.t", "-"]
    subprocess.run(load, cwd=tmp_path, env={}, input=b"id\n1\n", check=True)
    keyboard, terminal = pty.openpty()
    prompt = subprocess.Popen(
        [installed / "bin/firn", "sql"],
        cwd=tmp_path,
        env={"TERM": "xterm-256color"},
        **dict.fromkeys(("stdin", "stdout", "stderr"), terminal),
    )
    shown = b""
    while b"firn> " not in shown:
        assert select.select([keyboard], [], [], 30)[0], shown
        shown += os.read(keyboard, 10_000)
    prompt.kill()
    prompt.wait()
    assert b"dumb terminal" not in shown


def test_the_notices_have_each_licences_text(installed):
    text = (installed / "share/doc/firn/THIRD-PARTY-NOTICES").read_text()
    sections = {each.split()[0]: each for each in text.split("=" * 100 + "\n")[1:]}
    for name, words in [
        ("libarrow", "Apache License"),
        ("libfuse3", "LESSER"),
        ("cli11", "University of Cincinnati"),
        ("lossless-json", "MIT"),
    ]:
        assert words in sections[name]


def test_bash_completes_commands_and_flags(installed):
    def completed(*words):
        script = f"""source {shlex.quote(f"{installed}/share/bash-completion/completions/firn")}
            COMP_WORDS=(firn {shlex.join(words)}) COMP_CWORD={len(words)}
            _firn firn {shlex.quote(words[-1])}; echo "${{COMPREPLY[*]}}" """
        env = {"PATH": f"{installed}/bin:{os.defpath}"}
        return subprocess.check_output(["bash", "-c", script], env=env, text=True).split()

    assert completed("ta") == ["table"]
    assert completed("table", "un") == ["undrop"]
    assert completed("load", "a.t", "") == []
    assert completed("--json", "import", "a.t", "--c") == ["--catalog", "--cut-over", "--convert"]


def commands(*path):
    words = subprocess.check_output([BINARY, "complete", *path], text=True).split()
    below = [word for word in words if not word.startswith("--")]
    return [each for word in below for each in commands(*path, word)] if below else [path]


def test_each_command_has_an_example_that_parses(tmp_path):
    # Every command then fails at once, without reaching anything.
    (tmp_path / "firn-data").write_text("")
    url = f"http://127.0.0.1:{free_port()}"
    env = {
        "FIRN_URL": url,
        "FIRN_TOKEN": "none",
        "AWS_ENDPOINT_URL": url,
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    found = commands()
    assert len(found) > 70
    for path in found:
        text = subprocess.check_output([BINARY, *path, "--help"], text=True)
        (example,) = text.partition("Example: firn ")[2].strip().splitlines()
        words = shlex.split(example)
        assert tuple(words[: len(path)]) == path
        result = subprocess.run(
            [BINARY, *words], cwd=tmp_path, env=env, input=b"", capture_output=True, timeout=30
        )
        assert result.returncode in (0, 1), (words, result.stderr)
