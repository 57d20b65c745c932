"""Runs the manual's commands as they stand, with loopback in place of its example hosts."""

import os
import re
import subprocess

from tools.harness import BINARY
from tools.setup_env import ROOT

# `firn serve` is stopped once it has greeted.
PRELUDE = """firn() {
  if [ "$1" != serve ]; then command firn "$@"; return; fi
  coproc exec firn "$@" --json
  local server=$COPROC_PID greeting
  read -r greeting <&"${COPROC[0]}"
  kill $server; wait $server; echo "$greeting"
}
"""


def blocks(page, language="sh"):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def run_block(block, folder, env, swaps=()):
    for example, real in dict(swaps).items():
        block = block.replace(example, str(real))
    assert not re.search(r"example\.com|/etc/firn|/var/lib|:8181", block), block
    own = {"PATH": f"{BINARY.parent}:{os.environ['PATH']}", "HOME": str(folder)}
    result = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", PRELUDE + block],
        cwd=folder,
        env=env | own | {"FIRN_LISTEN": "127.0.0.1:0"},
        input="",
        capture_output=True,
        text=True,
        timeout=150,
    )
    assert result.returncode == 0, f"{block}\n{result.stderr}"
    return result.stdout
