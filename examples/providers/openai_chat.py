"""OpenAI's Chat Completions, or any server that speaks it (set OPENAI_BASE_URL).

OPENAI_API_KEY=... python openai_chat.py MODEL
"""

import sys

import openai
from orders import ORDERS, REQUEST, session

client = openai.OpenAI()
session.add_user_message(REQUEST)
messages = [{"role": "system", "content": session.system_prompt()}, {"role": "user", "content": REQUEST}]

for _ in range(10):
    response = client.chat.completions.create(
        model=sys.argv[1], messages=messages, tools=session.tools("openai")
    )
    turn = session.handle(response)
    messages += turn.messages
    if not turn.calls:
        break

print(turn.text)
print(ORDERS)
