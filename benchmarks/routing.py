"""Routing on BFCL's eight Python sets, pooled into one catalogue, through `session.search`.

    python -m benchmarks.routing [--tuning] [--no-embeddings]

Cases are split by the first byte of the SHA-256 of their id: odd ones are reported, even ones tuned on.
Tools have no metadata, so all are `high`. A request that gets nothing counts as a miss.
"""

import argparse
import hashlib
import json
import os
import tempfile
import time
from itertools import cycle
from pathlib import Path
from statistics import fmean

import bm25s
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from benchmarks import bfcl_data
from benchmarks.timing import race, report
from toolsluice import Gate, Tool
from toolsluice.tools.export import export

TOKENIZER = "HuggingFaceTB/SmolLM2-360M-Instruct"
LARGE = 10_000


def as_tools(functions):
    return [Tool.from_schema(*function, lambda **arguments: None) for function in functions]


def recall(cases, found, k):
    wanted = [{name for name, _ in case.answers} for case in cases]
    return fmean(len(names & set(top[:k])) / len(names) for names, top in zip(wanted, found, strict=True))


def plain_bm25s(functions):
    index = bm25s.BM25()
    texts = [f"{function.name} {function.description}" for function in functions]
    index.index(bm25s.tokenize(texts, show_progress=False), show_progress=False)

    def search(request):
        places, _ = index.retrieve(bm25s.tokenize(request, show_progress=False), k=10, show_progress=False)
        return [functions[place].name for place in places[0]]

    return search


def names_from(method):
    return lambda request: [tool.name for tool in method(request)]


def accuracy(title, search, cases, irrelevant):
    found = [search(case.request) for case in cases]
    empty = fmean(not search(case.request) for case in irrelevant)
    figures = recall(cases, found, 5), recall(cases, found, 10), fmean(map(bool, found)), empty
    print(f"  {title:34}" + "".join(f"{figure:16.1%}" for figure in figures), flush=True)


def tokens_saved(session, cases):
    tokenizer = Tokenizer.from_file(hf_hub_download(TOKENIZER, "tokenizer.json")).compile()
    cost = {
        tool.name: len(tokenizer.encode(json.dumps(export([tool], "anthropic").tools[0])))
        for tool in session.available()
    }
    every = sum(cost.values())
    each = fmean(sum(cost[tool.name] for tool in session.search(case.request)) for case in cases)
    print(f"\nTokens of the Anthropic export, by the tokenizer of {TOKENIZER}")
    print(f"  all tools {every:,}; a search {each:,.0f}; saved {1 - each / every:.2%}")


def speed(functions, cases):
    numbered = zip(range(LARGE), cycle(functions))
    many = [function._replace(name=f"{function.name}_{number}") for number, function in numbered]
    gate, bare = Gate(as_tools(many), store="memory"), plain_bm25s(many)
    began, session = time.perf_counter(), gate.session()
    session.search("first")
    built = time.perf_counter() - began

    def over_the_requests(search):
        requests = cycle(case.request for case in cases)
        return lambda: search(next(requests))

    contenders = {
        "bm25s": bare,
        "session.search": session.search,
        "a new session, and its first search": lambda request: gate.session().search(request),
    }
    times = race({name: over_the_requests(search) for name, search in contenders.items()}, calls=50)
    report(f"A keyword search among {LARGE:,} tools. The gate's first took {built:.1f} s", times, "bm25s")


def main(folder):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tuning", action="store_true", help="use the tuning half")
    parser.add_argument("--no-embeddings", action="store_true")
    options = parser.parse_args()

    def half(cases):
        return [case for case in cases if hashlib.sha256(case.id.encode()).digest()[0] % 2 != options.tuning]

    every, by_name = bfcl_data.cases(), {}
    for function in (function for case in every for function in case.functions):
        by_name.setdefault(function.name, function)
    functions, answerable = list(by_name.values()), {case.request for case in every}
    others = bfcl_data.cases(("irrelevance", "live_irrelevance"))
    cases, irrelevant = half(every), half(case for case in others if case.request not in answerable)

    tools = as_tools(functions)
    sessions = {"keywords": Gate(tools, store="memory").session()}
    if not options.no_embeddings:
        (folder / "toolsluice.toml").write_text("embeddings = true\n")
        sessions["embeddings"] = Gate(tools, folder / "toolsluice.toml", "memory").session()

    print(f"{len(tools):,} tools, {len(cases):,} requests that one fits, {len(irrelevant):,} irrelevant ones")
    heads = ("recall at 5", "recall at 10", "get something", "irrelevant: none")
    print(" " * 37 + " ".join(f"{head:>15}" for head in heads))
    accuracy("bm25s on name and description", plain_bm25s(functions), cases, irrelevant)
    for title, session in sessions.items():
        accuracy(title, names_from(lambda request, s=session: s.search(request, 10)), cases, irrelevant)
    for title, session in sessions.items():
        listed = [names_from(session.shortlist)(case.request) for case in cases]
        print(f"  {title + ', shortlist':50}{recall(cases, listed, 10):16.1%}")
    tokens_saved(sessions["keywords"], cases)
    speed(functions, cases)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_STATE_HOME"] = str(bfcl_data.CACHE.parent.resolve() / "routing")  # keeps the vectors
        main(Path(scratch))
