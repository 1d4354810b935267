"""A command on a real pseudo-terminal, with a person at it."""

import os
import pty
import subprocess
import sys

TOOLSLUICE = [sys.executable, "-m", "toolsluice"]


def on_a_terminal(arguments, answers, **options):
    """The exit status and the screen. `answers` are pairs: wait for this text, then type that."""
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [*TOOLSLUICE, *arguments], stdin=theirs, stdout=theirs, stderr=theirs, **options
    )
    os.close(theirs)
    screen, seen, answers = b"", 0, list(answers)
    try:
        while chunk := _read(ours):
            screen += chunk
            if answers and answers[0][0].encode() in screen[seen:]:
                seen = len(screen)
                os.write(ours, answers.pop(0)[1].encode())
        assert not answers, screen.decode()
        return process.wait(), screen.decode().replace("\r\n", "\n")
    finally:
        process.kill()
        os.close(ours)


def _read(terminal):
    try:
        return os.read(terminal, 65536)
    except OSError:  # how Linux says that the other end has closed
        return b""
