"""OpenAI's Responses API.

OPENAI_API_KEY=... python openai_responses.py MODEL
"""

import sys

import openai
from orders import ORDERS, REQUEST, session

client = openai.OpenAI()
session.add_user_message(REQUEST)
items = [{"role": "user", "content": REQUEST}]

for _ in range(10):
    response = client.responses.create(
        model=sys.argv[1],
        instructions=session.system_prompt(),
        input=items,
        tools=session.tools("openai-responses"),
    )
    turn = session.handle(response)
    items += turn.messages
    if not turn.calls:
        break

print(turn.text)
print(ORDERS)
