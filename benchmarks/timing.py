"""Times contenders in turn, so that a busy machine slows them all alike."""

import statistics
import time


def race(contenders, *, rounds=41, calls=200):
    """Microseconds a call for each function: the median, over the rounds, of a batch's mean."""
    batches = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, function in contenders.items():
            began = time.perf_counter()
            for _ in range(calls):
                function()
            batches[name].append((time.perf_counter() - began) / calls * 1e6)
    return {name: statistics.median(times[1:]) for name, times in batches.items()}  # the first warms up


def report(title, times, base):
    print(f"\n{title}")
    for name, micros in times.items():
        print(f"  {name:44} {micros:10.1f} µs  {micros / times[base]:6.2f}")
