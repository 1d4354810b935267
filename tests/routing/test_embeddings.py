"""With the real model, which is downloaded on first use."""

import logging
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download

from tests.routing.catalogues import check, data, gate_with, names, reader, tools_of
from toolsluice.errors import GateError, PolicyError
from toolsluice.policy.load import EMBEDDING_MODEL, load_policy
from toolsluice.routing.embeddings import Embedder
from toolsluice.store.keys import state_folder

ON = "embeddings = true"
PARAPHRASE = "Is it going to rain tomorrow?"


def cache():
    return Path(state_folder(), "embeddings.db")


def first(folder, policy=ON, tools=None):
    return gate_with(tools or tools_of("shop"), policy, folder).session().search(PARAPHRASE)[0].name


def test_meaning_finds_what_shares_no_word(tmp_path):
    assert gate_with(tools_of("shop")).session().search(PARAPHRASE) == []
    assert first(tmp_path) == "getWeather"


@pytest.mark.parametrize("declared", [True, False])
@pytest.mark.parametrize("catalogue", ["shop", "chinese"])
def test_what_holds_for_keywords_holds_with_embeddings(tmp_path, catalogue, declared):
    session = gate_with(tools_of(catalogue, declared=declared), ON, tmp_path).session()
    for case in data(catalogue)["requests"]:
        check(session, case)
    assert names(session.search("weather \ud800\0"))


def test_a_hidden_tool_is_not_found_by_meaning(tmp_path):
    policy = f'{ON}\n[[rules]]\ndecision = "deny"\ntool = "getWeather"'
    assert gate_with(tools_of("shop"), policy, tmp_path).session().search(PARAPHRASE) == []


def test_a_later_gate_embeds_only_the_tools_that_changed(tmp_path, monkeypatch):
    first(tmp_path)
    embedded, real = [], Embedder._tokens
    monkeypatch.setattr(Embedder, "_tokens", lambda self, text: embedded.append(text) or real(self, text))
    assert first(tmp_path, tools=[*tools_of("shop"), reader("zebra", "Stripes.")]) == "getWeather"
    assert embedded[1:] == ["zebra. Stripes. ", PARAPHRASE]
    with closing(sqlite3.connect(cache())) as kept:  # and no request is kept
        assert kept.execute("SELECT COUNT(*) FROM vectors").fetchone() == (len(tools_of("shop")) + 1,)


def test_a_damaged_cache_is_reported_and_done_without(tmp_path, caplog):
    cache().parent.mkdir(parents=True, exist_ok=True)
    cache().write_text("not a database" * 100)
    with caplog.at_level(logging.WARNING):
        assert first(tmp_path) == "getWeather"
    assert str(cache()) in caplog.text


def test_a_folder_is_found_beside_the_policy(tmp_path):
    (tmp_path / "model").mkdir()
    for file in ("onnx/model.onnx", "tokenizer.json"):
        (tmp_path / "model" / Path(file).name).symlink_to(hf_hub_download(EMBEDDING_MODEL, file))
    assert first(tmp_path, 'embeddings = "./model"') == "getWeather"


@pytest.mark.parametrize(("files", "cause"), [((), "there is no"), (("model.onnx", "tokenizer.json"), "")])
def test_a_folder_without_a_model_is_named(tmp_path, files, cause):
    for file in files:
        (tmp_path / file).write_text("{}")
    with pytest.raises(GateError, match=f'cannot load the model "{tmp_path}": {cause}.*tokenizer.json'):
        first(tmp_path, 'embeddings = "."')


def test_a_model_that_cannot_be_fetched_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(GateError, match='cannot load the model "nobody/nothing"'):
        first(tmp_path, 'embeddings = "nobody/nothing"')


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "toolsluice.routing.embeddings")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(GateError, match=r'pip install ".\[embeddings\]"'):
        first(tmp_path)


@pytest.mark.parametrize("value", ['"true"', '""', '"model"', "1"])
def test_a_value_that_names_no_model_does_not_load(tmp_path, value):
    with pytest.raises(PolicyError, match=r"toolsluice.toml.*embeddings"):
        gate_with([], f"embeddings = {value}", tmp_path)


@pytest.mark.parametrize(("line", "model"), [("", EMBEDDING_MODEL), ("embeddings = false", None)])
def test_the_last_file_to_state_the_key_wins(tmp_path, line, model):
    (tmp_path / "base.toml").write_text(ON)
    (tmp_path / "top.toml").write_text(f'extends = "base.toml"\n{line}')
    assert load_policy(tmp_path / "top.toml").embeddings == model
