"""Runs generated commands in real bash, and checks that the analyser foresaw all that they did.

    python benchmarks/shell_differential.py --count 10000 --seed 1

PATH holds only recording stand-ins and the real wrappers. Every command runs in a scratch folder, and the
generator writes no path that leads out of it.
"""

import argparse
import fcntl
import os
import random
import select
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from toolsluice.effects.effect import Site
from toolsluice.effects.shell import analyse_command

STAND_INS = {"good": 0, "bad": 1, "reader": 0}  # each with its exit status
REAL = ("bash", "sh", "env", "timeout", "nice", "nohup", "xargs", "find", "cat", "sort", "basename")
FILES = ("a.txt", "b.txt", "c.md", "x y.txt", ".hid", "sub/a.txt", "sub/d.md", "sub/deep/e.txt")
KNOWLEDGE = '["reader"]\nharmless = true\ninert = true\noperands = "read"\n'
RECORDER = """#!{shell}
printf '%s\\0' "$(pwd -P)" "$({readlink} /proc/$$/fd/0)" {name} "$@" > {log}/$$
exit {status}
"""

WORDS = [
    "a.txt", "b.txt", "c.md", "none", "-x", "--long=1", "sub", "sub/a.txt", "link/e.txt", "link/../a.txt",
    "'x y.txt'", '"x y.txt"', "x\\ y.txt", "''", '""', "a'.'t\"x\"t", "'a;b'", '"a|b && c"', "a\\;b", "a#b",
    "'$(bad)'", '"\\$(bad)"', "'`bad`'", '"it\'s"', '"a\\"b"', '"a\\b"', "\\\\", "$", "a$", '"$"', "é中",
    "*", "*.txt", "?.md", "[ab].txt", "[!a].txt", "[^a].txt", "'*'.txt", '"x "*', "*/*.txt", "*/", ".h*",
    "no*", "\\*", "{a,b}.txt", "{a,{b,c}}x", "a{,.txt}", "{1..3}", "{c..a}", "{}", "{a}", "'{a,b}'",
    "{a,b}{1,2}", "{*.md,b}", "a@{1}..b", "~", "~/n", "'~'", "k=~/n", "a~", "$HOME", '"$PWD"', "$v", '"$v"',
    "${v}x", '"$v"x', "x$v", "${v%.txt}", "${v#*.}", "${v:-z}", '"$1"', '"$@"', "$'a\\tb'", "$'\\x61.txt'",
    "$'it\\'s'", "a\\\n.txt", '"a\\\n.txt"', "'a\nb'", "!", "if", "done", "}", "]]", "k=v", "2",
    "$(echo a.txt)", '"$(echo a b)"', "$(echo a b)", "`echo b.txt`", "$(pwd)", "$(basename sub/a.txt)",
    "\"$(cat <<'E'\nit's (a) `b`\nE\n)\"",
]  # fmt: skip
VALUES = ["a.txt", "'a.txt b.txt'", "'*.md'", "''", "' x '", "sub", "$(echo c.md)", "~", "*", "{a,b}"]
REDIRECTS = [
    "> out", ">out", ">> out", "2> err", "2>&1", ">&2", "&> both", "&>> both", ">| out", "< a.txt", "<b.txt",
    "3> three", "<> a.txt", "> 'o ut'", "> sub/out", "> link/out", "> ~/out", "> c.*", "2>/dev/null",
    ">&both", "<<< text", "> o$v", "2>&-", ">> a.txt",
]  # fmt: skip
WRAPPERS = [
    "env", "env LANG=C", "timeout 5", "timeout -s KILL 5", "nice", "nice -n 3", "nohup", "command", "time",
    "time -p", "LANG=C", "env -C sub", "command --", "env --", "!",
]  # fmt: skip
MOVES = [
    "cd sub", "cd none", "cd link", "cd sub/deep", "cd", "cd sub && cd ..", "cd link && cd ..", "cd ~",
    "cd sub && cd -", "pushd sub", "pushd sub && popd", "builtin cd sub", "command cd sub", "cd sub < none",
]  # fmt: skip
NOISE = [*" \t\n;&|()<>{}'\"`\\$#*=!", "\\\n", "$(", "<<", "&&"]


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice

    def command(self):
        text = self.pick(["", "v=a.txt; ", f"v={self.pick(VALUES)}; "]) + self.script(
            self.random.randint(0, 3)
        )
        # A slip of one character finds the corners. Without / and .. it cannot leave the scratch folder.
        if self.random.random() < 0.5 and "/" not in text and ".." not in text:
            at = self.random.randrange(len(text))
            text = text[:at] + self.pick([*NOISE, "", "", ""]) + text[at + self.random.randint(0, 1) :]
        return text

    def script(self, depth):
        text = self.item(depth)
        for _ in range(self.pick([0, 0, 1, 1, 2])):
            joint = self.pick(
                ["; ", " && ", " || ", " | ", "\n", " & ", " |& ", " &&\n", " # bad\n", ";", "|"]
            )
            text += joint + self.item(depth - 1)
        return text

    def simple(self):
        name = self.pick(list(STAND_INS))
        name = self.pick(
            [name] * 6 + [f"'{name}'", f"\\{name}", f'{name[0]}"{name[1:]}"', f"{name[0]}\\\n{name[1:]}"]
        )
        words = [name, *(self.pick(WORDS) for _ in range(self.random.randint(0, 3)))]
        if self.random.random() < 0.35:
            words.insert(self.random.randint(0, len(words)), self.pick(REDIRECTS))
        if self.random.random() < 0.2:
            words.insert(0, self.pick(WRAPPERS))
        return self.pick([" ", " ", " ", "\t", " \\\n "]).join(words)

    def item(self, depth):
        chance = self.random.random()
        if chance < 0.14:
            return self.pick([*MOVES, f"v={self.pick(VALUES)}", "exit", "true", "false"])
        if depth <= 0 or chance < 0.4:
            return self.simple()
        a, b, c = (self.script(depth - 1), self.item(depth - 1), self.simple())
        word, redirect, name = (
            self.pick(WORDS),
            self.pick(["", *REDIRECTS]),
            ["one", "two", "three"][depth - 1],
        )
        return self.pick([
            f"( {a} ) {redirect}", f"{{ {a}; }} {redirect}", f"if {b}; then {a}; else {c}; fi",
            f"if {c}; then {b}; elif bad; then good; else {a}; fi {redirect}",
            f"for v in {word} b.txt; do {a}; done",
            f"for v in a b; do {b} && continue; {c}; break; done", f"while {c}; do {b}; break; done",
            f"until {c}; do {b}; break; done", f"case {word} in a*|b) {a};; *) {c};; esac",
            f"{name}() {{ {a}; }}; {name} {word}", f"function {name} {{ {b}; return; {c}; }}; {name}",
            f"echo $( {a} )", f'echo "x $( {a} )"', f"echo `{c}`", f"echo `{c}` `good`", f"cat <( {a} )",
            f"echo ${{v:-$( {c} )}}", f"w=$( {a} )", f"bash -c {shlex.quote(a)}", f"sh -c {shlex.quote(a)}",
            f"bash -ec {shlex.quote(a)} zero {word}", f"eval {shlex.quote(a)}", f"eval {c}",
            f"{{ {c} <<'E' && {self.simple()}\n$(bad)\nE\n}}",
            f"{{ cat <<E {redirect}\n`good` $( {c} ) \\$(bad)\nE\n}}",
            f"{{ cat <<-E; good\n\tx\n\tE\n{c}; }}", f"{{ cat <<E <<'F'\nE\\\n\n$(bad)\nF\n{c}; }}",
            f"[[ -f {word} ]] && {c}", f"[ -n {word} ] || {c}", "find . -name '*.txt' -exec reader {} +",
            "find sub -type f -exec reader a.txt {} \\;", "find . ! -name '*.md' | sort | xargs reader",
            "find . -maxdepth 1 -print0 | xargs -0 reader", f"echo {word} | xargs reader",
            "find sub -name '*.md' | xargs -I % reader %.bak", "reader $(find . -name '*.txt')",
        ])  # fmt: skip


class Scratch:
    def __init__(self, folder):
        self.root = Path(folder).resolve()
        self.world, self.log, self.bin = self.root / "world", self.root / "log", self.root / "bin"
        self.work, self.home = self.world / "1/2/3/work", self.world / "1/2/3/home"
        self.bin.mkdir()
        for name in REAL:
            (self.bin / name).symlink_to(shutil.which(name))
        for name, status in STAND_INS.items():
            tools = {"shell": shutil.which("sh"), "readlink": shutil.which("readlink")}
            (self.bin / name).write_text(RECORDER.format(name=name, status=status, log=self.log, **tools))
            (self.bin / name).chmod(0o755)
        (self.root / "commands.toml").write_text(KNOWLEDGE)
        paths = str(self.work), str(self.work), str(self.home)
        self.site = Site(*paths, (), lambda _: False, lambda _: False, (str(self.root / "commands.toml"),))

    def reset(self):
        for folder in (self.world, self.log):
            shutil.rmtree(folder, ignore_errors=True)
        for folder in (self.work / "sub/deep", self.home, self.log):
            folder.mkdir(parents=True)
        for name in FILES:
            (self.work / name).write_text("text\n")
            os.utime(self.work / name, (0, 0))
        (self.work / "link").symlink_to("sub/deep")

    def _run_to_the_end(self, text):
        # Every descendant inherits this pipe, so it closes only when the last background job has ended.
        ended, low = os.pipe()
        held = fcntl.fcntl(low, fcntl.F_DUPFD, 100)
        os.close(low)
        process = subprocess.Popen(
            [self.bin / "bash", "-c", text],
            cwd=self.work,
            env={"PATH": str(self.bin), "HOME": str(self.home), "LANG": "C.UTF-8"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[held],
            start_new_session=True,
        )
        os.close(held)
        if not select.select([ended], [], [], 5)[0]:  # a slip can make a loop endless
            os.killpg(process.pid, signal.SIGKILL)
            select.select([ended], [], [], 10)
        process.wait()
        os.close(ended)

    def run(self, text):
        """What bash did: the stand-ins' arguments, and the files read and written."""
        self._run_to_the_end(text)
        runs, reads = [], set()
        for record in self.log.iterdir():
            fields = os.fsdecode(record.read_bytes()).split("\0")[:-1]
            if fields:
                cwd, stdin, *words = fields
                runs.append(tuple(words))
                reads |= {stdin} if stdin.startswith(str(self.world)) else set()
                named = [word for word in words[1:] if word not in ("", "-") and words[0] == "reader"]
                reads |= {os.path.realpath(os.path.join(cwd, word)) for word in named}
        files = (Path(folder, name) for folder, _, names in os.walk(self.world) for name in names)
        return runs, reads, {str(file) for file in files if file.lstat().st_mtime > 0}


def is_foreseen(words, effect):
    """`reader` may be given values that only the run can tell. Its files are checked as reads instead."""
    unknown = words[0] == "reader" and any(mark in effect.target for mark in ("...", "{}", "%", "$"))
    return effect.kind == "run" and (effect.words == words or (unknown and effect.words[0] == "reader"))


def surprises(effects, runs, reads, writes):
    hidden = {kind for effect in effects for kind in effect.hides}
    missed = [("run", words) for words in runs if not any(is_foreseen(words, effect) for effect in effects)]
    foreseen = {(effect.kind, effect.target) for effect in effects}
    missed += ({("read", path) for path in reads} | {("write", path) for path in writes}) - foreseen
    return [(kind, what) for kind, what in missed if kind not in hidden]


def compare(folder, count, seed, analyse=analyse_command):
    scratch, generator = Scratch(folder), Generator(seed)
    totals, failures = Counter(), []
    for _ in range(count):
        text = generator.command()
        scratch.reset()
        effects = analyse(text, scratch.site)
        runs, reads, writes = scratch.run(text)
        is_opaque = any(effect.kind == "opaque" for effect in effects)
        totals.update(commands=1, opaque=is_opaque)
        if not is_opaque:
            totals.update(runs=len(runs), reads=len(reads), writes=len(writes))
        if missed := surprises(effects, runs, reads, writes):
            failures.append((text, missed))
        failures += [
            (text, effect.target) for effect in effects if effect.target.startswith("the analysis failed")
        ]
    return totals, failures


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        totals, failures = compare(folder, options.count, options.seed)
    for text, missed in failures:
        print(f"{text!r}\n    missed {missed}")
    print(f"{totals['commands']} commands, {totals['opaque']} opaque, {len(failures)} not foreseen.")
    print(f"The others made {totals['runs']} runs, {totals['reads']} reads and {totals['writes']} writes.")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
