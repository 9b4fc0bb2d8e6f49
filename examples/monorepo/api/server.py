"""Answers every GET with the notes, as JSON."""

import os
import subprocess
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

QUERY = "SELECT coalesce(json_agg(body ORDER BY id), '[]') FROM notes"


class Notes(BaseHTTPRequestHandler):
    def do_GET(self):
        notes = subprocess.check_output(["psql", "-XAtc", QUERY, os.environ["DATABASE_URL"]])
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(notes)


ThreadingHTTPServer(("", int(os.environ["PORT"])), Notes).serve_forever()
