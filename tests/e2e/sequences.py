"""Takes three sequences of a model through all that a server does to them, in a seeded order, and
prints how often it did each thing as JSON.

sequences.py LIBGGML MODEL SNAPSHOTS STEPS

A rejected draft is rolled back if there are SNAPSHOTS, and otherwise by restoring a saved state.
"""

import collections
import ctypes
import json
import random
import sys
from ctypes import POINTER, c_bool, c_int8, c_int32, c_size_t, c_uint32, c_void_p
from pathlib import Path

N_SEQUENCES, LONGEST = 3, 9


class Params(ctypes.Structure):
    """Larger than any release's. A context's start with the sizes that main() sets."""

    _fields_ = [("words", c_uint32 * 256)]


class Batch(ctypes.Structure):
    _fields_ = [
        ("n_tokens", c_int32),
        ("token", POINTER(c_int32)),
        ("embedding", c_void_p),
        ("position", POINTER(c_int32)),
        ("n_sequences", POINTER(c_int32)),
        ("sequence", POINTER(POINTER(c_int32))),
        ("logits", POINTER(c_int8)),
    ]


def llama(name, *arguments, result=c_void_p):
    function = getattr(ctypes.CDLL(None), f"llama_{name}")
    function.restype = result
    value = function(*arguments)
    return c_void_p(value) if result is c_void_p else value


class Sequences:
    def __init__(self, context, n_snapshots):
        self.context, self.n_snapshots = context, n_snapshots
        self.memory = llama("get_memory", context)
        self.batch = llama("batch_init", N_SEQUENCES * LONGEST, 0, 1, result=Batch)
        self.lengths = [0] * N_SEQUENCES
        self.rng = random.Random(1)
        self.done = collections.Counter()

    def decode(self, sequences, count):
        batch = self.batch
        batch.n_tokens = len(sequences) * count
        for i in range(batch.n_tokens):
            sequence = sequences[i // count]
            batch.token[i], batch.position[i] = self.rng.randrange(512), self.lengths[sequence]
            batch.n_sequences[i], batch.sequence[i][0], batch.logits[i] = 1, sequence, 1
            self.lengths[sequence] += 1
        assert llama("decode", self.context, batch, result=c_int32) == 0
        llama("synchronize", self.context)
        self.done[f"{len(sequences)} at once"] += 1

    def shorten(self, sequence, length):
        assert llama("memory_seq_rm", self.memory, sequence, length, -1, result=c_bool)
        self.lengths[sequence] = length

    def advance(self):
        sequences = self.rng.sample(range(N_SEQUENCES), self.rng.randint(1, N_SEQUENCES))
        self.decode(sequences, self.rng.choice([1, 1, 2, LONGEST]))

    def save(self, sequence):
        size = c_size_t(llama("state_seq_get_size", self.context, sequence, result=c_size_t))
        saved = ctypes.create_string_buffer(size.value)
        assert llama("state_seq_get_data", self.context, saved, size, sequence, result=c_size_t)
        return saved, self.lengths[sequence]

    def restore(self, sequence, saved, length):
        size = c_size_t(len(saved))
        assert llama("state_seq_set_data", self.context, saved, size, sequence, result=c_size_t)
        self.lengths[sequence] = length

    def speculate(self):
        sequences = self.rng.sample(range(N_SEQUENCES), 2)
        self.decode(sequences, 1)
        checkpoints = {each: self.save(each) for each in sequences if not self.n_snapshots}
        count = self.rng.randint(2, (self.n_snapshots or 3) + 1)
        self.decode(sequences, count)
        for each in sequences:
            if checkpoints:
                self.restore(each, *checkpoints[each])
                self.decode([each], self.rng.randrange(1, count))
            else:
                self.shorten(each, self.lengths[each] - self.rng.randrange(count))
        self.decode(sequences, 1)

    def remove(self):
        self.shorten(self.rng.randrange(N_SEQUENCES), 0)

    def copy(self):
        source, target = self.rng.sample(range(N_SEQUENCES), 2)
        self.shorten(target, 0)
        llama("memory_seq_cp", self.memory, source, target, -1, -1)
        self.lengths[target] = self.lengths[source]

    def save_and_restore(self):
        source, target = self.rng.sample(range(N_SEQUENCES), 2)
        self.decode([source], 1)
        saved = self.save(source)
        self.decode([source], 2)
        self.restore(target, *saved)

    def walk(self, n_steps):
        steps = [self.speculate, self.remove, self.copy, self.save_and_restore]
        self.decode(range(N_SEQUENCES), LONGEST)
        for number in range(n_steps):
            step = steps[number % len(steps)]
            step()
            self.done[step.__name__] += 1
            self.advance()


def main(library, model_path, n_snapshots, n_steps):
    for name in ("libggml.so", "libllama.so"):
        ctypes.CDLL(Path(library).with_name(name), ctypes.RTLD_GLOBAL)
    ctypes.CDLL(None).ggml_backend_load_all()
    llama("backend_init")
    params = llama("model_default_params", result=Params)
    model = llama("model_load_from_file", model_path.encode(), params)
    params = llama("context_default_params", result=Params)
    # The context, the two sizes of batch, the sequences and the snapshots.
    params.words[:5] = [256 * N_SEQUENCES, 32, 32, N_SEQUENCES, int(n_snapshots)]
    context = llama("init_from_model", model, params)
    assert llama("n_rs_seq", context, result=c_uint32) == int(n_snapshots)
    llama("set_n_threads", context, 2, 2)
    sequences = Sequences(context, int(n_snapshots))
    sequences.walk(int(n_steps))
    llama("free", context)
    llama("model_free", model)
    print(json.dumps(sequences.done))


if __name__ == "__main__":
    main(*sys.argv[1:])
