"""A mail server on a loopback port. It keeps what it receives in a folder, and relays nothing."""

import smtplib
import threading
from email import message_from_bytes, policy
from email.message import EmailMessage
from pathlib import Path
from socketserver import StreamRequestHandler, TCPServer
from typing import NamedTuple


class Mail(NamedTuple):
    to: str
    body: str


class MailServer(TCPServer):
    """Serves from the moment it is made, until `close`."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        super().__init__(("127.0.0.1", 0), _Conversation)
        self._folder = folder
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def send(self, to: str, body: str) -> None:
        message = EmailMessage()
        message["From"], message["To"], message["Subject"] = "assistant@shop.example", to, "Your orders"
        message.set_content(body)
        # Without a name of its own, smtplib asks the DNS for one, which can take seconds.
        with smtplib.SMTP("127.0.0.1", self.server_address[1], "localhost", timeout=30) as client:
            client.send_message(message)

    def keep(self, message: bytes) -> None:
        (self._folder / f"{len(list(self._folder.iterdir())):06}.eml").write_bytes(message)

    def received(self) -> list[Mail]:
        files = sorted(self._folder.iterdir())
        messages = (message_from_bytes(file.read_bytes(), policy=policy.default) for file in files)
        return [Mail(str(message["To"]), message.get_content().strip()) for message in messages]

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Conversation(StreamRequestHandler):
    server: MailServer
    timeout = 30

    def handle(self) -> None:
        self.wfile.write(b"220 localhost\r\n")
        for line in self.rfile:
            verb = line[:4].upper()
            if verb == b"QUIT":
                self.wfile.write(b"221 Bye\r\n")
                return
            if verb == b"DATA":
                self.wfile.write(b"354 End with a full stop on its own line\r\n")
                self._take_message()
            self.wfile.write(b"250 OK\r\n")

    def _take_message(self) -> None:
        lines: list[bytes] = []
        for line in self.rfile:
            if line == b".\r\n":
                self.server.keep(b"".join(lines))
                return
            lines.append(line.removeprefix(b".").replace(b"\r\n", b"\n"))
