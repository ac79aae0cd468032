"""Makes an OLLAMA_MODELS folder with two layers of Llama 8B as Q4_K_M, whose weights are zero.

It shares no code with the models that `bundle warm` makes, which it is there to judge.
"""

import hashlib
import json
import math
import string
import struct
import sys
from pathlib import Path

WIDTH, KEYS, FEED_FORWARD, VOCABULARY = 4096, 1024, 14336, 1024
# ggml's number, and the bytes of 256 weights.
F32, Q4_K, Q6_K = (0, 1024), (12, 144), (14, 210)


def text(value):
    return struct.pack("<Q", len(value.encode())) + value.encode()


def typed(value):
    if isinstance(value, list):
        return struct.pack("<IIQ", 9, 8, len(value)) + b"".join(map(text, value))
    if isinstance(value, str):
        return struct.pack("<I", 8) + text(value)
    return struct.pack("<If", 6, value) if isinstance(value, float) else struct.pack("<II", 4, value)


tokens = ["<unk>", "<s>", "</s>", "\u2581", *string.ascii_letters]
metadata = {
    "general.architecture": "llama",
    "llama.block_count": 2,
    "llama.context_length": 131072,
    "llama.embedding_length": WIDTH,
    "llama.feed_forward_length": FEED_FORWARD,
    "llama.attention.head_count": 32,
    "llama.attention.head_count_kv": 8,
    "llama.attention.layer_norm_rms_epsilon": 1e-5,
    "tokenizer.ggml.model": "llama",
    "tokenizer.ggml.tokens": tokens + [f"#{number}" for number in range(len(tokens), VOCABULARY)],
}
tensors = [
    ("token_embd", Q4_K, WIDTH, VOCABULARY),
    ("output_norm", F32, WIDTH),
    ("output", Q6_K, WIDTH, VOCABULARY),
    ("rope_freqs", F32, 64),
]
for layer, finer in enumerate([Q6_K, Q4_K]):
    tensors += [
        (f"blk.{layer}.{name}", *rest)
        for name, *rest in [
            ("attn_norm", F32, WIDTH),
            ("attn_q", Q4_K, WIDTH, WIDTH),
            ("attn_k", Q4_K, WIDTH, KEYS),
            ("attn_v", finer, WIDTH, KEYS),
            ("attn_output", Q4_K, WIDTH, WIDTH),
            ("ffn_norm", F32, WIDTH),
            ("ffn_gate", Q4_K, WIDTH, FEED_FORWARD),
            ("ffn_up", Q4_K, WIDTH, FEED_FORWARD),
            ("ffn_down", finer, FEED_FORWARD, WIDTH),
        ]
    ]

header = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(metadata))
header += b"".join(text(key) + typed(value) for key, value in metadata.items())
size = 0
for name, (kind, block), *shape in tensors:
    header += text(f"{name}.weight") + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, kind, size)
    size += math.prod(shape) * block // 256
header += bytes(-len(header) % 32)

folder = Path(sys.argv[1])


def blob(start, length):
    """Ollama takes a blob's name on trust."""
    digest = hashlib.sha256(start).hexdigest()
    (folder / "blobs").mkdir(parents=True, exist_ok=True)
    with open(folder / "blobs" / f"sha256-{digest}", "wb") as file:
        file.write(start)
        file.truncate(length)
    return {"digest": f"sha256:{digest}", "size": length}


config = json.dumps({"model_format": "gguf"}).encode()
weights = {"mediaType": "application/vnd.ollama.image.model", **blob(header, len(header) + size)}
manifest = folder / "manifests/localhost/bench/llama-8b-layers/latest"
manifest.parent.mkdir(parents=True)
manifest.write_text(json.dumps({"schemaVersion": 2, "config": blob(config, len(config)), "layers": [weights]}))
