"""Ultralytics, in a process and environment of its own.

It is AGPL, and on import it changes torch's and OpenCV's threads, which would slow our side.
"""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

from benchmarks.peers.yolo_files import offline_settings


class Yolo(subprocess.Popen):
    def __init__(self, python: Path, work: Path) -> None:
        self._log = work / "ultralytics.log"
        with self._log.open("w") as log:
            super().__init__(
                [python.absolute(), "-P", Path(__file__).with_name("yolo_side.py")],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=work,
                env=os.environ | offline_settings(work / "settings"),
                text=True,
            )

    def call(self, function: str, **arguments: object) -> Any:
        """One of `yolo_side`'s."""
        print(json.dumps([function, arguments], default=str), file=self.stdin, flush=True)
        if not (reply := self.stdout.readline()):
            raise SystemExit(f"Ultralytics failed in {function}. See {self._log}.")
        return json.loads(reply)
