"""A Python service beside a Go one: peer.py PORT ACTION NAME [JSON]."""

import json
import sys
import time
import uuid
from urllib.parse import quote_plus, unquote_plus

import redis

MAGIC = b"\x1erb1 "


def frame(payload, headers):
    """Puts the header line ahead of a payload."""
    fields = [str(uuid.uuid4()), str(int(time.time() * 1000))]
    fields += [f"h.{quote_plus(k)}={quote_plus(v)}" for k, v in headers.items()]
    return MAGIC + " ".join(fields).encode() + b"\n" + payload


def unframe(element):
    """Returns the ID, the headers and the payload of a job or a message."""
    if not element.startswith(MAGIC):
        return "", {}, element
    line, payload = element[len(MAGIC):].split(b"\n", 1)
    job_id, _sent_at, *fields = line.decode().split(" ")
    pairs = (field[2:].split("=") for field in fields if field.startswith("h."))
    return unquote_plus(job_id), {unquote_plus(k): unquote_plus(v) for k, v in pairs}, payload


def report(element):
    job_id, headers, payload = unframe(element)
    print(json.dumps({"ID": job_id, "Headers": headers or None, "Payload": json.loads(payload)}), flush=True)


def main(port, action, name, request=None):
    r = redis.Redis(host="127.0.0.1", port=int(port))
    if action == "brpop":
        report(r.brpop(name, 30)[1])
    elif action == "subscribe":
        subscription = r.pubsub()
        subscription.subscribe(name)
        for message in subscription.listen():
            if message["type"] == "message":
                report(message["data"])
    else:
        request = json.loads(request)
        element = json.dumps(request["Payload"]).encode()
        if request["Headers"]:
            element = frame(element, request["Headers"])
        {"lpush": r.lpush, "publish": r.publish}[action](name, element)
        report(element)


if __name__ == "__main__":
    main(*sys.argv[1:])
