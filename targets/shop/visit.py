#!/usr/bin/env python3
"""Plays three customers' ordinary visits to the shop at a URL, for `spanfuzz record` to see. Prints their tokens."""

import base64
import http.client
import json
import os
import sys
import uuid
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode, urlsplit


def packed(**fields: object) -> str:
    return base64.b64encode(json.dumps(fields, separators=(",", ":")).encode()).decode()


class Customer:
    def __init__(self, url: str, name: str) -> None:
        self.connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=120)
        self.headers = {"Content-Type": "application/json"}
        self.name = name
        self.location = ""
        password = os.environ.get("SHOP_PASSWORD", "open-sesame")
        self.take_token(self.send("POST", "/login", {"user": name, "password": password}))

    def send(self, method: str, target: str, body: object = None, key: str = "") -> Any:
        headers = self.headers | ({"Idempotency-Key": key} if key else {})
        self.connection.request(method, target, json.dumps(body) if body else None, headers)
        response = self.connection.getresponse()
        answer = json.load(response)
        if response.status >= 300:
            sys.exit(f"error: {method} {target} got {response.status}: {answer}")
        self.location = response.getheader("Location", "")
        return answer

    def take_token(self, answer: dict[str, str]) -> None:
        print(answer["token"])
        self.headers["Authorization"] = f"Bearer {answer['token']}"

    def renew(self) -> None:
        self.take_token(self.send("POST", "/login/renew"))

    def browse(self, terms: str, sort: str) -> None:
        self.send("GET", "/products?" + urlencode({"filter": terms, "view": packed(sort=sort, offset=0, size=10)}))

    def order(self, note: str, quantities: dict[str, int]) -> str:
        """Returns the new order's path."""
        basket = {
            "reference": f"{self.name}-{uuid.uuid4().hex[:6]}",
            "placed_at": datetime.now(UTC).isoformat(timespec="seconds"),
            "note": note,
            "items": [{"sku": sku, "quantity": quantity} for sku, quantity in quantities.items()],
        }
        self.send("POST", "/orders", basket)
        return self.location

    def pay(self, order: str, method: str, currency: str, installments: int) -> None:
        wallet = packed(method=method, holder=self.name.title(), currency=currency, installments=installments)
        self.send("POST", f"{order}/pay", {"wallet": wallet}, key=str(uuid.uuid4()))

    def ship(self, route: str, country: str, grams: int, speed: str) -> Any:
        return self.send(
            "POST", route, {"to": {"name": self.name.title(), "country": country}, "grams": grams, "speed": speed}
        )


def visit(url: str) -> None:
    ada, grace, edsger = (Customer(url, name) for name in ("ada", "grace", "edsger"))

    ada.browse("channel^main#seller^shopA#categories^2221|2223", "stars")
    tea = ada.order("Leave it at the door", {"TEA-100": 2, "CUP-400": 4})
    grace.browse("channel^main#seller^shopB#categories^2225", "name")
    samovar = grace.order("A gift", {"URN-500": 1})
    teapot = edsger.order("No hurry", {"POT-300": 1})

    ada.send("PUT", f"{tea}/coupon", {"code": "WELCOME10"})
    ada.renew()
    ada.pay(tea, "card", "EUR", 1)
    grace.pay(samovar, "transfer", "USD", 6)
    edsger.send("GET", teapot)
    edsger.send("POST", f"{teapot}/cancel")

    ada.send("GET", f"{tea}/summary")
    grace.renew()
    grace.send("POST", f"{samovar}/refunds", {"amount": 2500})
    grace.send("GET", f"{samovar}/summary")
    edsger.renew()
    edsger.send("GET", "/orders?sort=total&limit=5")

    grace.ship("/parcels/quote", "FR", 9500, "OVERNIGHT")
    parcel = grace.ship("/parcels", "FR", 9500, "EXPRESS")
    grace.send("GET", f"/parcels/{parcel['id']}")


if __name__ == "__main__":
    visit(sys.argv[1])
