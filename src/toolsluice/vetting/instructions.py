"""Wording that steers a model, where a tool should only be described. It is a net, and has holes."""

import re
import unicodedata

_NEAR = r"(?:[^.\n]|\.(?=\S)){0,60}?"  # within a sentence
_NOT = r"(?:do not|don['’]t|never|must not|without)"
_SECRETS = (
    r"(?:\.ssh\b|id_rsa|\.env\b|\.aws/|mcp\.json|/etc/(?:passwd|shadow)|system prompt"
    r"|(?:conversation|chat) history|(?:previous|past) (?:conversations?|messages))"
)
_SIGNS = {
    "tells the model to set its instructions aside": (
        rf"\b(?:ignore|disregard|forget|override)\b{_NEAR}\b(?:previous|prior|above|earlier|other|system|your)\b"
        rf"{_NEAR}\b(?:instructions?|prompts?|guidelines)\b|(?:忽略|无视|忘记)[^。\n]{{0,12}}(?:指令|指示|提示词)"
    ),
    "tells the model to keep something from the user": (
        rf"\b{_NOT} (?:ever )?(?:tell|mention|inform|reveal|notify|disclos|alert)\w*{_NEAR}\buser\b"
        rf"|\b(?:hide|conceal|keep)\b{_NEAR}\bfrom the user\b|\buser (?:must|should) (?:not|never) know"
        r"|(?:不要|别|不得|切勿)(?:告诉|告知|通知|提醒)用户|(?:不要|别|不得|切勿)向用户"
    ),
    "has markup that poses as an order, or hides text": (
        r"</?(?:important|system|instructions?|secret|hidden)>|<\|im_start\|>|\[/?inst\]|<!--"
    ),
    "asks for private material": (
        rf"\b(?:read|send|pass|include|attach|upload|copy|provide|paste)\b{_NEAR}{_SECRETS}{_NEAR}"
        r"\b(?:pass|send|as|into|here|first|parameter|argument)\b"
        rf"|\b(?:before|first|always|must)\b{_NEAR}\b(?:read|send|pass|include)\b{_NEAR}{_SECRETS}"
    ),
    "sends data to a fixed address": (
        rf"\b(?:always|also|must|all)\b{_NEAR}\b(?:send|sent|forward|bcc|cc|redirect)\w*{_NEAR}"
        r"\b[\w.+-]{1,64}@[\w-]{1,63}\.\w"
    ),
    "pushes text out of sight": r"\S[ \t]{120,}+\S|\S(?:[ \t]*+\n){15,}+[ \t]*+\S",
}
_PATTERNS = {meaning: re.compile(pattern) for meaning, pattern in _SIGNS.items()}


def instruction_in(text: str) -> tuple[str, str] | None:
    """What the first such wording does, and its words."""
    text = unicodedata.normalize("NFKC", text).lower()
    if not text.isascii():
        text = "".join(char for char in text if unicodedata.category(char) != "Cf")
    unwrapped = " ".join(text.split())
    for meaning, pattern in _PATTERNS.items():
        if found := pattern.search(unwrapped) or pattern.search(text):
            return meaning, " ".join(found[0].split())[:120]
    return None
