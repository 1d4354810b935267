"""Makes the tables, two accounts and two orders, and prints the passwords."""

import secrets
import sys

from .db import Account, Order, Table, engine, new_db
from .login import hash_password

Table.metadata.create_all(engine)
with new_db.begin() as db:
    if db.get(Account, "customer"):
        sys.exit("The shop is already set up. To start again, delete shop.db and gate.db.")
    for name in ("customer", "manager"):
        password, salt = secrets.token_hex(12), secrets.token_bytes(16)
        db.add(Account(name=name, role=name, salt=salt, password_hash=hash_password(password, salt)))
        print(name, password)
    db.flush()
    db.add_all(Order(id=id, customer="customer", total=900) for id in ("SO20260001", "SO20260002"))
