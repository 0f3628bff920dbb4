"""Commands and requests that run a tiny model."""

from logits import PROSE

# A byte is a token, and a space is three.
PROMPT = PROSE.replace(" ", "_")


def completion(host, model, *arguments, prompt=40, n=8):
    """A prompt of about that many tokens, and then `n` single ones."""
    words = ["-no-cnv", "-p", PROMPT[:prompt], "-n", n, "-c", 256, "--ignore-eos", "--seed", 1]
    return [host / "llama-completion", "-m", model, *words, "--no-warmup", "-t", 1, *arguments]


def fitted(host, model, *arguments):
    """With no size for the context, which --fit then chooses."""
    command = completion(host, model, "--fit", "on", "-v", *arguments, n=2)
    del command[(place := command.index("-c")) : place + 2]
    return command


def perplexity(host, model, *arguments, context=64, chunks=1):
    """Gives the logits for the second half of each chunk, all in one batch."""
    text, batch = PROMPT[: 2 * context * chunks], context * chunks
    words = ["-p", text, "-c", context, "--chunks", chunks, "-b", batch, "-ub", batch]
    return [host / "llama-perplexity", "-m", model, *words, "--no-warmup", "-t", 1, *arguments]


def complete(server, prompt=PROMPT[:40], n=4, **more):
    """The grammar is there because the server refuses a reply that is not UTF-8."""
    request = {"prompt": prompt, "n_predict": n, "seed": 1, "grammar": "root ::= [a-z]{16}"}
    return server.ask("/completion", request | more)
