"""Uses the ggml programs in two binary wheels, with their default settings, and prints the text.

wheel_users.py whisper:MODEL:SPEECH llama:MODEL ...
"""

import sys


def whisper(model, speech):
    import pywhispercpp.model

    segments = pywhispercpp.model.Model(model).transcribe(speech, audio_ctx=384)
    return " ".join(segment.text for segment in segments)


def llama(model):
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = model
    params.n_ctx = 256
    request = {"prompt": "One, two, three, four,", "max_tokens": 8, "temperature": 0}
    return xllamacpp.Server(params).handle_completions(request)["choices"][0]["text"]


for use in sys.argv[1:]:
    name, *paths = use.split(":")
    print(name, "says", {"whisper": whisper, "llama": llama}[name](*paths), flush=True)
