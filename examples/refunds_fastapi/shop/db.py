"""The shop's own database. The gate keeps nothing here."""

import os
from decimal import Decimal

from sqlalchemy import ForeignKey, Numeric, create_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, sessionmaker

engine = create_engine(os.environ.get("SHOP_DATABASE", "sqlite:///shop.db"))
new_db = sessionmaker(engine)


class Table(DeclarativeBase):
    pass


class Account(Table):
    __tablename__ = "accounts"
    name: Mapped[str] = mapped_column(primary_key=True)
    role: Mapped[str]
    salt: Mapped[bytes]
    password_hash: Mapped[bytes]
    login_hash: Mapped[str | None] = mapped_column(unique=True)


class Order(Table):
    __tablename__ = "orders"
    id: Mapped[str] = mapped_column(primary_key=True)
    customer: Mapped[str] = mapped_column(ForeignKey("accounts.name"))
    total: Mapped[Decimal] = mapped_column(Numeric(10, 2))
    refunded: Mapped[Decimal] = mapped_column(Numeric(10, 2), default=0)
