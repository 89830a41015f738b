"""A job that records its own start and end. Usage: python -I -S recorded_job.py FOLDER [SECONDS]

Each attempt has a file, with its identity on the first line and then the time, again and again. So a job that is killed
has still said how long it lived. Without SECONDS it goes on until the folder has `go`, or `go.KEY` for its key. With
SECONDS, it goes on after them for as long as the folder has `hold.PID`.

The key `killer` kills its runner where it would have ended. The key `stubborn` takes no notice of SIGTERM.
"""

import os
import signal
import sys
import time

PULSE_SECONDS = 0.05
DONE = "done"
_LONGEST_SECONDS = 300  # No test that has failed leaves it behind for good.


def record(folder, run_id, trigger, key, seconds=None):
    began_at, pid, runner_pid = time.time(), os.getpid(), os.getppid()

    def has(name):
        return os.access(f"{folder}/{name}", os.F_OK)

    def goes_on():
        if seconds is None:
            return not has("go") and not has(f"go.{key}")
        return time.time() < began_at + seconds or has(f"hold.{pid}")

    file = os.open(f"{folder}/{time.time_ns()}-{pid}.job", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.write(file, f"{run_id}\t{trigger}\t{key}\t{pid}\t{runner_pid}\n{began_at}\n".encode())
    while goes_on() and time.time() < began_at + _LONGEST_SECONDS:
        time.sleep(PULSE_SECONDS)
        os.write(file, f"{time.time()}\n".encode())
    if key == "killer":
        os.kill(runner_pid, signal.SIGKILL)
    os.write(file, f"{time.time()}\n{DONE}\n".encode())
    os.close(file)


if __name__ == "__main__":
    run = [os.environ[f"STREAMER_{name}"] for name in ("RUN_ID", "TRIGGER", "PARTITION_KEY")]
    if run[-1] == "stubborn":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    record(sys.argv[1], *run, *map(float, sys.argv[2:]))
