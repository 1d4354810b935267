"""Google's Gemini API, with the google-genai package.

GEMINI_API_KEY=... python gemini.py MODEL
"""

import sys

from google import genai
from orders import ORDERS, REQUEST, session

client = genai.Client()
session.add_user_message(REQUEST)
contents = [{"role": "user", "parts": [{"text": REQUEST}]}]

for _ in range(10):
    config = {"system_instruction": session.system_prompt(), "tools": session.tools("gemini")}
    response = client.models.generate_content(model=sys.argv[1], contents=contents, config=config)
    turn = session.handle(response)
    contents += turn.messages
    if not turn.calls:
        break

print(turn.text)
print(ORDERS)
