"""A job object, which holds a child and all that it starts. Windows ends them when Patchbay's handle closes.

Only Windows can import this.
"""

from __future__ import annotations

import subprocess
import time
from collections.abc import Mapping, Sequence
from typing import Any

import psutil
import win32api
import win32con
import win32job

from patchbay.process.platform.windows_command import windows_command

_ENDING_SECONDS = 5


class JobObject:
    def __init__(self, argv: Sequence[str], env: Mapping[str, str], options: dict[str, Any], in_terminal: bool) -> None:
        line, variables = windows_command(argv, options["cwd"], env)
        self._handle = win32job.CreateJobObject(None, "")
        limits = win32job.QueryInformationJobObject(self._handle, win32job.JobObjectExtendedLimitInformation)
        limits["BasicLimitInformation"]["LimitFlags"] |= win32job.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
        win32job.SetInformationJobObject(self._handle, win32job.JobObjectExtendedLimitInformation, limits)
        # It starts nothing before it is in the job. Without the user's console, their Ctrl+C does not reach it.
        flags = win32con.CREATE_SUSPENDED | (0 if in_terminal else win32con.CREATE_NO_WINDOW)
        self.process = subprocess.Popen(line, env={**env, **variables}, creationflags=flags, **options)
        try:
            rights = win32con.PROCESS_SET_QUOTA | win32con.PROCESS_TERMINATE
            win32job.AssignProcessToJobObject(self._handle, win32api.OpenProcess(rights, False, self.process.pid))
            psutil.Process(self.process.pid).resume()
        except BaseException:
            self.process.kill()
            raise

    def kill(self) -> None:
        win32job.TerminateJobObject(self._handle, 1)

    def end(self) -> None:
        """Return once they are gone: until then, their files and folders cannot be deleted."""
        self.kill()
        deadline, counts = time.monotonic() + _ENDING_SECONDS, win32job.JobObjectBasicAccountingInformation
        while win32job.QueryInformationJobObject(self._handle, counts)["ActiveProcesses"]:
            if time.monotonic() > deadline:
                return
            time.sleep(0.005)
