"""Run cardlane, and send a signal to its process group at a chosen moment: `python moments.py ARGUMENT...`.

A moment is just before cardlane changes a file or starts a process, or one at which git runs a hook or a filter. Each
adds a line to the file `$MOMENTS`. The one with the number `$STOP_AT` sends the signal `$STOP_WITH`.
"""

import os
import sys
import time

CHANGING_EVENTS = ("os.chmod", "os.chown", "os.fork", "os.remove", "os.rename", "os.truncate", "subprocess.Popen")
# The same for git's hooks and filters. With the signal 0, a hook fails.
SHELL_MOMENT = """\
if [ -n "$GROUP" ]; then
    echo git >> "$MOMENTS"
    if [ "$(wc -l < "$MOMENTS")" = "$STOP_AT" ]; then
        kill "-$STOP_WITH" "-$GROUP"
        sleep 0.05
        [ "$STOP_WITH" != 0 ]
    fi
fi"""


def main():
    # Loaded here, so that the files which Python caches are no moments.
    from cardlane import cli

    os.setpgid(0, 0)
    group = os.getpid()
    os.environ["GROUP"] = str(group)
    log = os.open(os.environ["MOMENTS"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    stop_at = int(os.environ["STOP_AT"])
    stop_with = int(os.environ["STOP_WITH"])
    project = os.getcwd()

    def note_moment(event, args):
        opens_to_write = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)
        if not opens_to_write and event not in CHANGING_EVENTS:
            return
        if event in ("os.fork", "subprocess.Popen"):
            os.write(log, b"run\n")
        elif str(args[0]).startswith(project):
            os.write(log, b"put\n")
        else:
            return
        if os.fstat(log).st_size == stop_at * len(b"run\n"):
            os.killpg(group, stop_with)
            time.sleep(0.05)

    sys.addaudithook(note_moment)
    return cli.main()


if __name__ == "__main__":
    sys.exit(main())
