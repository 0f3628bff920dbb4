"""Uses the ggml programs in Python packages, with their default settings, and prints the text.

wheel_users.py [import:MODULE] [enable] whisper:MODEL:SPEECH llama:MODEL binding:MODEL[:LAYERS] ...
"""

import importlib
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


def binding(model, *layers):
    import llama_cpp

    options = {"n_gpu_layers": int(layers[0]), "verbose": False} if layers else {}
    completion = llama_cpp.Llama(model, **options)(
        "One, two, three, four,", max_tokens=8, temperature=0
    )
    return completion["choices"][0]["text"]


for use in sys.argv[1:]:
    name, *paths = use.split(":")
    if name == "import":
        importlib.import_module(*paths)
    elif name == "enable":
        importlib.import_module("outrigger").enable(*paths)
    else:
        program = {"whisper": whisper, "llama": llama, "binding": binding}[name]
        print(name, "says", program(*paths), flush=True)
