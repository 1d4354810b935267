"""Meaning as vectors, from a sentence model in ONNX form. Needs the `embeddings` extra."""

import logging
import os
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TypeAlias

from toolsluice.errors import GateError
from toolsluice.hashing import blake2b
from toolsluice.store.keys import state_folder

try:
    import huggingface_hub
    import numpy
    import onnxruntime
    import tokenizers
except ImportError as error:
    raise GateError(
        f'The policy sets `embeddings`, which needs toolsluice\'s "embeddings" extra ({error}). '
        'Install it from the checkout with pip install ".[embeddings]", or take the key out.'
    ) from None

Vectors: TypeAlias = numpy.ndarray[tuple[int, ...], numpy.dtype[numpy.float32]]

_MOST_TOKENS = 256
_MOST_UNKNOWN = 0.2  # the share of a request's tokens, past which the model cannot read its language
_SAVE_EVERY = 100  # tools, so that a long first run that is stopped keeps its work


class Embedder:
    """`model` is an absolute path to a folder, or a name on Hugging Face. Raises GateError."""

    def __init__(self, model: str) -> None:
        try:
            paths = _in_folder(Path(model)) if os.path.isabs(model) else _from_hub(model)
            self._tokenizer = tokenizers.Tokenizer.from_file(str(paths[1])).compile()
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = 1  # more would spin, beside the application's own work
            self._model = onnxruntime.InferenceSession(paths[0], options, ["CPUExecutionProvider"])
            self._inputs = [given.name for given in self._model.get_inputs()]
            self._width = len(self._vector(self._tokens("test")))
        except Exception as error:  # the three libraries have no error class in common
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise GateError(
                f'embeddings: cannot load the model "{model}": {cause}. '
                "Name a sentence model on Hugging Face that has onnx/model.onnx and tokenizer.json, "
                'or a folder that has both, such as embeddings = "./model".'
            ) from None
        self._version = repr([(path.resolve(), path.stat().st_size, path.stat().st_mtime) for path in paths])
        self._known: dict[bytes, bytes] = {}

    def of_request(self, text: str) -> Vectors | None:
        """None if the model cannot read it. A request is never written to disk."""
        tokens = self._tokens(text)
        unknown = sum(self._tokenizer.id_to_token(token) in ("[UNK]", "<unk>") for token in tokens)
        return None if unknown > _MOST_UNKNOWN * len(tokens) else self._vector(tokens)

    def of_tools(self, texts: Sequence[str]) -> Vectors:
        """A row for each text."""
        keys = [blake2b(f"{self._version}{text!a}".encode(), digest_size=16).digest() for text in texts]
        missing = {key: text for key, text in zip(keys, texts, strict=True) if key not in self._known}
        if missing:
            self._load(missing)
        for key in missing.keys() - self._known.keys():  # only if the cache is out of order
            self._known[key] = self._vector(self._tokens(missing[key])).tobytes()
        rows = b"".join(self._known[key] for key in keys)
        return numpy.frombuffer(rows, numpy.float32).reshape(len(keys), self._width)

    def _load(self, texts: dict[bytes, str]) -> None:
        path = Path(state_folder(), "embeddings.db")
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with closing(sqlite3.connect(path)) as cache:
                cache.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
                for key in texts:
                    self._known.update(cache.execute("SELECT key, vector FROM vectors WHERE key = ?", (key,)))
                new = [key for key in texts if key not in self._known]
                for start in range(0, len(new), _SAVE_EVERY):
                    some = new[start : start + _SAVE_EVERY]
                    rows = {key: self._vector(self._tokens(texts[key])).tobytes() for key in some}
                    self._known |= rows
                    with cache:
                        cache.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows.items())
        except (OSError, sqlite3.Error) as error:
            logging.getLogger("toolsluice").warning(
                "%s: %s. Going on without this cache, which is safe to delete.", path, error
            )

    def _tokens(self, text: str) -> list[int]:
        whole = text.encode(errors="replace").decode()  # without lone surrogates
        cut = tokenizers.Truncation(max_length=_MOST_TOKENS)
        return self._tokenizer.encode(whole, padding=None, truncation=cut).ids

    def _vector(self, tokens: list[int]) -> Vectors:
        ids = numpy.array([tokens], numpy.int64)
        given = {"input_ids": ids, "attention_mask": numpy.ones_like(ids), "token_type_ids": ids * 0}
        states = self._model.run(None, {name: given[name] for name in self._inputs})[0]
        mean = states.reshape(-1, states.shape[-1]).mean(axis=0)
        return numpy.asarray(mean / numpy.linalg.norm(mean), numpy.float32)


def _in_folder(folder: Path) -> tuple[Path, Path]:
    model = folder / "model.onnx" if (folder / "model.onnx").exists() else folder / "onnx" / "model.onnx"
    for path in (model, folder / "tokenizer.json"):
        if not path.is_file():
            raise FileNotFoundError(f"there is no {path}.")
    return model, folder / "tokenizer.json"


def _from_hub(name: str) -> tuple[Path, Path]:
    def fetch(file: str) -> Path:
        kept = huggingface_hub.try_to_load_from_cache(
            name, file
        )  # so that only the first run needs a network
        return Path(kept if isinstance(kept, str) else huggingface_hub.hf_hub_download(name, file))

    return fetch("onnx/model.onnx"), fetch("tokenizer.json")
