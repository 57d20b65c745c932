"""Runs dbt's own adapter tests on firn, with dbt-postgres. Arguments go to pytest."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tools.harness import ACCESS_KEY, Firn, isolate_environment
from tools.setup_env import ENGINES, dbt_folder


def main() -> None:
    isolate_environment()
    suite = ENGINES / "dbt_adapter"
    with tempfile.TemporaryDirectory() as work, Firn(Path(work)) as server:
        profile = Path(work, "profiles.yml")
        # Some tests expect the user to be named as the owner of its tables.
        profile.write_text(server.run("connect", "dbt").stdout.replace(ACCESS_KEY, "root"))
        env = os.environ | {"DBT_SUITE_PROFILE": str(profile), "DO_NOT_TRACK": "1"}
        own = (f"--confcutdir={suite}", f"--config-file={os.devnull}", f"--rootdir={work}")
        command = [dbt_folder() / "bin/pytest", "-q", *own, suite / "suite.py", *sys.argv[1:]]
        code = subprocess.run(list(map(str, command)), cwd=work, env=env, check=False).returncode
    sys.exit(code)


if __name__ == "__main__":
    main()
