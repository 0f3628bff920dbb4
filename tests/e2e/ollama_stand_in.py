"""Does with llama-server what Ollama 0.33's source does, for one request, and prints its choices.

Installed as bin/ollama, beside lib/ollama/llama-server. STAND_IN_MODEL names the model.
"""

import json
import os
import re
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

libraries = Path(sys.argv[0]).resolve().parent.parent / "lib" / "ollama"
server = libraries / "llama-server"
# An installation with a folder for a GPU's backend has this set afresh for every child.
env = os.environ | {"GGML_BACKEND_PATH": str(libraries / "cuda_v13" / "libggml-cuda.so")}

listing = subprocess.run([server, "--list-devices"], env=env, capture_output=True, text=True).stdout
found = re.findall(r"^\s+(.+?):\s+(.+?)\s+\((\d+) MiB, (\d+) MiB free\)", listing, re.M)
gpus = [each for each in found if int(each[2]) > 0]
is_known = all(re.search("cuda|rocm|hip|metal|vulkan", " ".join(each[:2]), re.I) for each in gpus)
asked = os.environ.get("OLLAMA_FLASH_ATTENTION")
attention = {"1": "on", "0": "off"}[asked] if asked else "auto" if is_known else "off"
gibibytes = sum(int(each[2]) for each in gpus) / 1024
usual = 262144 if gibibytes >= 47 else 32768 if gibibytes >= 23 else 4096
context = int(os.environ.get("OLLAMA_CONTEXT_LENGTH", usual))

with socket.socket() as probe:
    probe.bind(("127.0.0.1", 0))
    port = probe.getsockname()[1]
options = f"--port {port} --host 127.0.0.1 --no-webui --offline -c {context} -np 1"
options += f" --flash-attn {attention}" + ("" if gpus else " --no-mmap")
command = [server, "--model", os.environ["STAND_IN_MODEL"], *options.split()]
child = subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
body = json.dumps({"prompt": [5, 6], "n_predict": 2, "grammar": 'root ::= "aa"'}).encode()
answer = None
while answer is None and child.poll() is None:
    try:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        answer = json.load(opener.open(f"http://127.0.0.1:{port}/completion", body))["content"]
    except OSError:
        time.sleep(0.05)
child.kill()  # as Ollama unloads a model
child.wait()
print(json.dumps({"gpus": gpus, "attention": attention, "context": context, "answer": answer}))
