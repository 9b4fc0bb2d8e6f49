"""Answers every GET with a page of the API's notes."""

import html
import json
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import urlopen


class Page(BaseHTTPRequestHandler):
    def do_GET(self):
        with urlopen(os.environ["API_URL"], timeout=30) as reply:
            items = "".join(f"<li>{html.escape(note)}" for note in json.load(reply))
        self.send_response(200)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.end_headers()
        self.wfile.write(f"<!doctype html><title>Notes</title><ul>{items}</ul>".encode())


ThreadingHTTPServer(("", int(os.environ["PORT"])), Page).serve_forever()
