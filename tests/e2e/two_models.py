"""Keeps two models open in llama-cpp-python and uses them in turn, saving and loading one's state.
Then closes the first, and loads it again.

two_models.py MODEL OTHER_MODEL
"""

import sys

from llama_cpp import Llama


def load(path):
    return Llama(path, n_gpu_layers=-1, n_ctx=256, n_threads=1, n_threads_batch=1, verbose=False)


first, second = map(load, sys.argv[1:])
for tokens in (range(300, 340), [310], [320]):
    first.eval(tokens)
    second.eval(tokens)

state = second.save_state()
second.reset()
second.eval(range(400, 440))
second.load_state(state)

first.close()
second.eval([330])
first = load(sys.argv[1])
first.create_completion("A canoe", max_tokens=4, seed=1)
second.eval([340])
