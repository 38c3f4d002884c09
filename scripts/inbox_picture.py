"""Draws docs/images/inbox.png: the real inbox, with runs whose model is a script.

It needs the dev extra, and Chromium on PATH.
"""

import secrets
import shutil
import socket
import tempfile
import threading
from pathlib import Path

import uvicorn
from playwright.sync_api import sync_playwright

import toolstate as ts

PICTURE = Path(__file__).resolve().parents[1] / "docs/images/inbox.png"


@ts.tool(read_only=True)
def find_order(order_id: str) -> dict:
    """Look up an order."""
    return {"id": order_id, "item": "Desk lamp", "total": 42.5}


@ts.tool(approval=True)
def refund(order_id: str, amount: float, reason: str) -> None:
    """Pay an order back to the card that it was bought with."""


def book_courier(order_id: str, day: str) -> str:
    """Have a parcel picked up."""
    raise TimeoutError("the courier did not answer")


@ts.routine
def return_order(order_id: str, day: str, steps: ts.Steps) -> None:
    """Take an order back."""
    steps.call(book_courier, order_id=order_id, day=day)


SCRIPT = [
    "I am sorry to hear that. What is your order number?",
    ts.call("find_order", {"order_id": "A-7"}),
    ts.call("refund", {"order_id": "A-7", "amount": 42.5, "reason": "Arrived broken"}),
    "Of course. On which day can the courier come?",
    ts.call("return_order", {"order_id": "B-12", "day": "Friday"}),
]
CONVERSATIONS = {
    "C-204": ["My lamp arrived broken.", "It is A-7. I would like my money back."],
    "C-381": ["I want to send order B-12 back.", "Friday, please."],
}


def main() -> None:
    engine = ts.Engine(ts.Scripted(SCRIPT), [find_order, refund, return_order], name="Support desk")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        store, token = ts.SQLite(f"{folder}/runs.db"), secrets.token_hex()
        for customer, (first, second) in CONVERSATIONS.items():
            journal = store.journal(customer)
            engine.resume(
                engine.run(first, journal=journal, metadata={"customer": customer}), second
            )
        app = ts.app(engine, store, client_token=secrets.token_hex(), staff_token=token)
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
        listener = socket.create_server(("127.0.0.1", 0))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1200, "height": 600}, device_scale_factor=1.5)
        page.goto(f"http://127.0.0.1:{listener.getsockname()[1]}/#token={token}")
        page.get_by_text("2 runs wait").wait_for()
        page.screenshot(path=PICTURE, full_page=True)
        browser.close()
        server.should_exit = True
        thread.join()


if __name__ == "__main__":
    main()
