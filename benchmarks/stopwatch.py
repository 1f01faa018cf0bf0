"""Usage: stopwatch.py LOG LIMIT COMMAND... Prints the exit code, both times and the peak KiB.

Unless LIMIT is 0, the command may have that many processor seconds, and 8 GiB. A child's peak
memory starts at its parent's, so the parent has to be as small as this.
"""

import os
import resource
import sys
import time

if __name__ == "__main__":
    log, limit, *command = sys.argv[1:]
    if int(limit):
        resource.setrlimit(resource.RLIMIT_CPU, (int(limit), int(limit) + 5))
        resource.setrlimit(resource.RLIMIT_DATA, (8 * 2**30, 8 * 2**30))
    redirections = [
        (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
        (os.POSIX_SPAWN_OPEN, 1, log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600),
        (os.POSIX_SPAWN_DUP2, 1, 2),
    ]
    start = time.perf_counter()
    child = os.posix_spawnp(command[0], command, os.environ, file_actions=redirections)
    _, status, usage = os.wait4(child, 0)
    times = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    kibibytes = usage.ru_maxrss // 1024 if sys.platform == "darwin" else usage.ru_maxrss
    print(os.waitstatus_to_exitcode(status), *times, kibibytes)
