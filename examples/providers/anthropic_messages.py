"""Anthropic's Messages API.

ANTHROPIC_API_KEY=... python anthropic_messages.py MODEL
"""

import sys

import anthropic
from orders import ORDERS, REQUEST, session

client = anthropic.Anthropic()
session.add_user_message(REQUEST)
messages = [{"role": "user", "content": REQUEST}]

for _ in range(10):
    response = client.messages.create(
        model=sys.argv[1],
        max_tokens=4096,
        system=session.system_prompt(),
        messages=messages,
        tools=session.tools("anthropic"),
    )
    turn = session.handle(response)
    messages += turn.messages
    if not turn.calls:
        break

print(turn.text)
print(ORDERS)
