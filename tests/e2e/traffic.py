"""Seeded requests for llama-server, and what it holds once it has answered them."""

import base64
import os
import random
import string
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from processes import status_of, until

N_SLOTS = 4
SLOT_LENGTH = 512
N_CLIENTS = 6  # so some wait for a slot
MEDIA_MARKER = "<picture>"


@dataclass
class Request:
    body: dict
    cancelled: str | None = None  # "at once" or "while streaming"

    @property
    def has_picture(self):
        return isinstance(self.body["prompt"], dict)


def letters(rng, count):
    return "".join(rng.choices(string.ascii_lowercase, k=count))


def picture(rng):
    """Coloured squares, in a PPM of any shape."""
    squares = np.frombuffer(rng.randbytes(4 * 4 * 3), np.uint8).reshape(4, 4, 3)
    pixels = squares.repeat(rng.randint(8, 40), 0).repeat(rng.randint(8, 40), 1)
    header = f"P6 {pixels.shape[1]} {pixels.shape[0]} 255\n".encode()
    return base64.b64encode(header + pixels.tobytes()).decode()


def mixed_requests(count, longest):
    """Each letter is a token. A grammar dictates the reply, so that two servers that differ by a
    rounding still predict from the same tokens at every step."""
    rng = random.Random(1)
    requests, conversations = [], [""]
    for number in range(count):
        earlier = rng.choice(conversations[-8:]) if rng.random() < 0.4 else ""
        prompt = (earlier + letters(rng, int(longest ** rng.random())))[-longest:]
        cancelled = {3: "at once", 8: "while streaming"}.get(number % 14)
        reply = letters(rng, longest if cancelled else rng.randint(1, 8))
        conversations.append(prompt + reply[:8])
        if number % 5 == 3:
            text = prompt[:5] + MEDIA_MARKER + prompt[5:]
            prompt = {"prompt_string": text, "multimodal_data": [picture(rng)]}
        body = {"prompt": prompt, "grammar": f'root ::= "{reply}"', "n_predict": len(reply)}
        body |= {"n_probs": 8, "temperature": 0, "stream": bool(cancelled)}
        requests.append(Request(body, cancelled))
    return requests


def send(server, request):
    """The log-probabilities of the likeliest tokens at each step, unless it is cancelled."""
    if request.cancelled:
        with server.connection("/completion", request.body) as connection:
            if request.cancelled == "while streaming":
                with connection.getresponse() as response:
                    assert response.readline().startswith(b"data:")
        return None
    steps = server.ask("/completion", request.body)["completion_probabilities"]
    assert len(steps) == request.body["n_predict"]
    return [{each["id"]: each["logprob"] for each in step["top_logprobs"]} for step in steps]


def send_all(server, requests):
    with ThreadPoolExecutor(N_CLIENTS) as clients:
        answers = list(clients.map(lambda request: send(server, request), requests))
    until(lambda: not any(slot["is_processing"] for slot in server.ask("/slots")))
    return answers


def send_each_shape_of_batch(server):
    """Tall batches and long caches need several long prompts to meet, which chance may put off
    until the end of a test. What a driver keeps for such a shape would then look like a leak."""
    for depth in (0, SLOT_LENGTH // 2):
        for power in range(10):
            prompt = [300] * depth + [301 + power] * 2**power
            body = {"prompt": prompt[: SLOT_LENGTH - 8], "n_predict": 1, "id_slot": 0}
            server.ask("/completion", body | {"grammar": 'root ::= "a"'})


def distance(answer, trusted):
    """The most that a token's log-probability has moved, or must have to leave or join the list."""
    moves = []
    for ours, theirs in zip(answer, trusted, strict=True):
        for one, other in ((ours, theirs), (theirs, ours)):
            last = min(other.values())
            moves += [value - other.get(token, last) for token, value in one.items()]
    return np.max(moves)


def holdings(pid):
    """Connections that are still closing are not counted."""
    folder = f"/proc/{pid}/fd"
    for _ in range(300):
        kinds = [os.path.realpath(f"{folder}/{name}") for name in os.listdir(folder)]
        if sum("socket:" in kind for kind in kinds) <= 1:
            break
        time.sleep(0.05)
    status = status_of(pid)
    kibibytes = sum(int(status[kind].split()[0]) for kind in ("RssAnon", "RssShmem"))
    return {"MiB": kibibytes / 1024, "descriptors": len(kinds), "threads": int(status["Threads"])}
