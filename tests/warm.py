"""The command without its start-up, which costs more than most tests do.

A server imports judgeline and its libraries once, and forks for each command. The fork takes the
caller's arguments, folder, environment and standard streams. It gets no signals or limits from the
caller, so tests of those, and of start-up itself, run the installed command.
"""

import atexit
import contextlib
import gc
import importlib
import marshal
import os
import select
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

PRELOADED = """
    judgeline.cli judgeline.analysis.page judgeline.analysis.report.build judgeline.console.report
    judgeline.analysis.labelling.readback judgeline.analysis.labelling.review judgeline.tasks.report
    anyio._backends._asyncio genai_prices.data scipy.optimize scipy.stats uvloop
    sklearn.linear_model
"""
# Built-in modules only: importing socket and json would triple the time that it takes.
CALLER = """#!{python} -IS
import _socket, marshal, posix, sys
link = _socket.socket(_socket.AF_UNIX)
link.connect({address!r})
link.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, {streams!r})])
link.sendall(marshal.dumps([sys.argv, posix.getcwd(), posix.environ]))
sys.exit(int(link.recv(8)))
"""


@contextlib.contextmanager
def command():
    """The path of a program named `judgeline`, which works while this is open."""
    # Not pytest's folder, whose path may be too long for a socket.
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address := f"{folder}/socket")
        listener.listen()
        program = Path(folder, "judgeline")
        streams = struct.pack("3i", 0, 1, 2)
        program.write_text(CALLER.format(python=sys.executable, address=address, streams=streams))
        program.chmod(0o700)
        server = [sys.executable, "-P", __file__, str(listener.fileno())]
        with subprocess.Popen(server, stdin=subprocess.PIPE, pass_fds=[listener.fileno()]):
            listener.close()
            yield program


def _forked(listener):
    """Serves until its input ends. In each command's fork, it returns the link to the caller."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while select.select([listener, sys.stdin], [], [])[0] == [listener]:
        link, _ = listener.accept()
        if os.fork():
            link.close()
            continue
        listener.close()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        if not (child := os.fork()):
            return link
        with contextlib.suppress(OSError):
            link.sendall(b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        os._exit(0)
    sys.exit()


def _stand_in_for_caller(link):
    for number, stream in enumerate(socket.recv_fds(link, 1, 3)[1]):
        os.dup2(stream, number)
        os.close(stream)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    sys.stdout = open(1, "w", closefd=False)  # noqa: SIM115
    sys.argv, folder, variables = marshal.load(link.makefile("rb"))
    os.chdir(folder)
    os.environ.clear()
    os.environb.update(variables)
    threading.Thread(target=lambda: link.recv(1) or os._exit(1), daemon=True).start()


if __name__ == "__main__":
    gc.disable()
    for name in PRELOADED.split():
        importlib.import_module(name)
    gc.freeze()
    gc.enable()
    _stand_in_for_caller(_forked(socket.socket(fileno=int(sys.argv[1]))))
    try:
        sys.modules["judgeline.cli"].main()
    except SystemExit as end:  # Unloading the modules would take longer than the command did.
        atexit._run_exitfuncs()
        sys.stdout.flush()
        os._exit(end.code or 0)
