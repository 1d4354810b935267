import json
import random
import re

from toolsluice.onboarding.splicing import spliced
from toolsluice.policy.importers.jsonc import read_settings


def test_any_layout_keeps_its_meaning_and_every_comment():
    dice = random.Random(1)
    for _ in range(1500):
        names = dice.sample(["a", "b", "c", "g"], dice.randint(0, 4))
        value = ["{", '"x"', ":", "[", '"} //"', ",", "1", "]", "}"]
        tokens = [token for name in names for token in (f'"{name}"', ":", *value, ",")]
        tokens = ["{", '"t"', ":", "{", *tokens[: dice.choice([-1, None])], "}", ",", '"z"', ":", "1.50", "}"]
        gaps = ["", "", "", " ", "\n  ", " // note#\n", "/* note# */"]
        text = "".join(token + dice.choice(gaps).replace("#", str(n)) for n, token in enumerate(tokens))
        changes = dict.fromkeys(dice.sample(names, dice.randint(0, len(names)))) | dice.choice(
            [{}, {"g": [1]}]
        )
        wanted = read_settings(text)
        wanted["t"] = {name: entry for name, entry in (wanted["t"] | changes).items() if entry}
        result = spliced(text, ["t"], changes)
        assert read_settings(result) == wanted, text
        assert re.findall(r"note\d+|1\.50", result) == re.findall(r"note\d+|1\.50", text)


def test_plain_json_stays_plain_and_tidy():
    text = json.dumps({"t": {"a": {"x": 1}, "b": 2, "c": {"y": []}}, "z": 1}, indent=4)
    for changes, table in (
        ({"a": None, "c": None, "g": {"k": 1}}, {"b": 2, "g": {"k": 1}}),
        ({"c": None}, {"a": {"x": 1}, "b": 2}),
        ({"a": None, "b": None, "c": None, "g": 1}, {"g": 1}),
    ):
        assert spliced(text, ["t"], changes) == json.dumps({"t": table, "z": 1}, indent=4)
