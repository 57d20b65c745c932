"""Runs `firn mount`, for the tests and the benchmarks."""

from __future__ import annotations

import os
import subprocess
import tempfile
from pathlib import Path
from typing import Self

from tools.harness import BINARY, Firn


def why_no_fuse() -> str:
    """Empty where this process can mount."""
    try:
        os.close(os.open("/dev/fuse", os.O_RDWR))
    except OSError as error:
        return f"there is no FUSE device: {error}"
    status = Path("/proc/self/status").read_text()
    sys_admin = 1 << 21
    if int(status.partition("CapEff:")[2].split()[0], 16) & sys_admin:
        return ""
    if os.geteuid() != 0 and Path("/usr/bin/fusermount3").exists():
        return ""
    return "mounting needs CAP_SYS_ADMIN, or the system's fusermount3"


def unmount(path: Path) -> None:
    command = ["umount", "-l"] if os.geteuid() == 0 else ["/usr/bin/fusermount3", "-uz"]
    subprocess.run([*command, path], check=False)


class Mount:
    """A mount in the foreground. `words` come before its folder. It is unmounted after a `with`."""

    def __init__(self, server: Firn, *words: str, url: str = "") -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="firn-mount-")
        self.path = Path(self._folder.name, "mount")
        self.log = self.path.with_name("log")
        self._command = [str(BINARY), "mount", *words, str(self.path)]
        self._env = server.env | {"FIRN_URL": url or server.url}
        self.start()

    def start(self) -> None:
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self._command, env=self._env, stdout=subprocess.PIPE, stderr=log
            )
        assert self.process.stdout is not None
        with self.process.stdout as out:
            if not out.readline():
                self.process.wait()
                raise RuntimeError(f"firn did not mount: {self.log.read_text()}")

    def kill(self) -> None:
        """Leaves a dead mount, which `start` replaces."""
        self.process.kill()
        self.process.wait()

    def stop(self) -> None:
        self.process.terminate()
        if code := self.process.wait(60):
            raise RuntimeError(f"the mount ended with {code}: {self.log.read_text()[-2000:]}")

    def remount(self) -> None:
        self.stop()
        self.start()

    def __truediv__(self, path: str) -> Path:
        return self.path / path

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            if self.process.poll() is None:
                self.stop()
        finally:
            if self.process.poll() != 0:
                self.kill()
                unmount(self.path)
        self._folder.cleanup()
