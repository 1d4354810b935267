"""Values to store, and a way to act from several processes at once."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

from toolsluice.store.audit import Event
from toolsluice.store.calls import Contents, Entry
from toolsluice.store.grants import Grant
from toolsluice.store.keys import new_id
from toolsluice.store.schema import read_setting, write_setting
from toolsluice.store.states import OPEN

START = 1_800_000_000.25
GRANT = Grant("g", "request", "refund", "v1", "clerk", "mei", None, "s", "f", START + 60, None, "lin")


class Clock:
    def __init__(self):
        self.now = START

    def __call__(self):
        return self.now


def entry(state="waiting", **changes):
    deadline = START + 60 if state in OPEN else None
    plain = Entry(new_id(), "s", "s", "clerk", "mei", None, "refund", "f", None, True, state, START)
    return plain._replace(**{"deadline": deadline, **changes})


def add_call(store, state="waiting", arguments=None, **changes):
    call = entry(state, **changes)
    with store.transaction():
        store.calls.add(call, Contents(arguments or {"amount": 5}, {"id": "mei"}))
    return call


def log(store, session="s", detail=None, event="call", **fields):
    store.audit.append(Event(event, session, **fields), detail or {})


def note(store, name):
    store.database.execute("INSERT INTO policies VALUES (?, '')", (name,))


def notes(store):
    return sorted(name for (name,) in store.database.query("SELECT digest FROM policies"))


def count_up(store, times):
    for _ in range(times):
        with store.transaction():
            write_setting(store.database, "count", str(int(read_setting(store.database, "count") or 0) + 1))


def together(count, work, *arguments):
    """The results of `work(line_up, *arguments)` in new processes. `line_up()` waits for all the others."""
    context = multiprocessing.get_context("spawn")
    barrier = context.Barrier(count, timeout=120)
    with ProcessPoolExecutor(count, context, _keep, (barrier,)) as processes:
        return [job.result() for job in [processes.submit(work, _line_up, *arguments) for _ in range(count)]]


def _keep(barrier):
    global _barrier
    _barrier = barrier


def _line_up():
    _barrier.wait()
